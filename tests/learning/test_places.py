"""Caches that cannot be written, and files past the limit on reading."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from tiny_data import Notes, trained

import visionstruct
from visionstruct.persistence import archive


def test_a_feature_cache_that_cannot_be_written_gives_one_note(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "file/cache"))
    trained("classify", progress=(notes := Notes()), kernel="rbf", kernel_map=8, mirror=False)
    assert sum("cannot be cached" in line for line in notes.lines) == 1


def test_compiled_code_imports_with_nowhere_to_cache_it(tmp_path):
    source, skipped = Path(visionstruct.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "visionstruct", ignore=skipped)
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()  # a file in a folder's place stops root too
    blocked = str(package / "__pycache__")
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "VISIONSTRUCT_CACHE"), blocked)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | homes
    script = "import visionstruct.ssvm.qp as qp; print(qp.__file__)"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert Path(found.decode().strip()).is_relative_to(package)


def test_a_model_past_the_limit_on_unpacking_is_written_so_that_it_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 10_000)
    archive.write_archive(tmp_path / "m", "model", np.zeros(9000))
    assert archive.read_archive(tmp_path / "m", "model").shape == (9000,)
