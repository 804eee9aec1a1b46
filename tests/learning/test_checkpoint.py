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
