"""Caches that cannot be written, and files past the limit on reading."""

import numpy as np
from tiny_data import Notes, trained

from visionstruct.persistence import archive


def test_a_feature_cache_that_cannot_be_written_gives_one_note(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "file/cache"))
    trained("classify", progress=(notes := Notes()), kernel="rbf", kernel_map=8, mirror=False)
    assert sum("cannot be cached" in line for line in notes.lines) == 1


def test_a_model_past_the_limit_on_unpacking_is_written_so_that_it_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 10_000)
    archive.write_archive(tmp_path / "m", "model", np.zeros(9000))
    assert archive.read_archive(tmp_path / "m", "model").shape == (9000,)
