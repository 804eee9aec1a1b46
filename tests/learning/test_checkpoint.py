import weakref

import numpy as np

from visionstruct.learning.checkpoint import Checkpoint


def test_a_saved_state_is_in_the_file_and_leaves_the_memory(tmp_path):
    checkpoint = Checkpoint(tmp_path / "checkpoint", {}, resume=False)
    values = np.arange(5.0)
    held = weakref.ref(values)
    checkpoint.save("final", {"values": values})
    del values
    assert held() is None
    resumed = Checkpoint(tmp_path / "checkpoint", {}, resume=True)
    assert resumed.state("final")["values"].tolist() == [0, 1, 2, 3, 4]


def test_the_fits_of_another_version_are_not_taken_for_this_ones(tmp_path, monkeypatch):
    Checkpoint(tmp_path / "checkpoint", {}, resume=False).save("final", {"w": np.ones(3)})
    assert not Checkpoint(tmp_path / "checkpoint", {}, resume=True).is_outdated
    monkeypatch.setattr("visionstruct.learning.checkpoint.code_digest", lambda: "newer")
    resumed = Checkpoint(tmp_path / "checkpoint", {}, resume=True)
    assert resumed.is_outdated
    assert resumed.state("final") is None
