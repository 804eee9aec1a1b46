import re
from types import SimpleNamespace

import pytest

from visionstruct.cli.progress import watching
from visionstruct.persistence.compiled_cache import njit
from visionstruct.summary import Certificate


def test_the_solvers_lines_come_only_with_verbose(command, folders, tmp_path):
    train = "classify", "train", folders["classify"], "--model", tmp_path / "m", "-C", 300
    assert "objective" not in command(*train).err
    assert "C = 300: pass" in command(*train, "--verbose").err


def test_a_terminal_shows_each_stage_with_the_time_left(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with watching() as progress:
        clock = SimpleNamespace(now=0.0)
        progress.bars.get_time = progress.bars.tasks[0]._get_time = lambda: clock.now
        for clock.now in (1, 2, 3):
            progress.count("[b]reading", clock.now, 10)
        progress.bars.refresh()
        assert re.search(r"\[b]reading.*3 of 10, about 7 s left", capsys.readouterr().err)
        progress.bounds("fitting", Certificate(1.0, 0.9, 0.1, "running", 1, 0.0))
        progress.bars.refresh()
        assert progress.bars.tasks[0].percentage == pytest.approx(50)
        assert progress.bars.tasks[0].fields["detail"] == ""  # it has only just begun
        for clock.now in (10, 20, 30):
            progress.count("a slow start", clock.now, 1_000_000)
        assert progress.bars.tasks[0].fields["detail"] == "30 of 1,000,000"


def test_compiling_is_announced_once_and_loading_is_not(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for announcements in (1, 0):
        double = njit()(lambda x: 2 * x)
        with watching():
            assert (double(1), double(1.5)) == (2, 3)
        assert capsys.readouterr().err.count("compiling") == announcements
