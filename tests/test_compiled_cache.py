"""Compiled code is cached, and no state of its cache gives old code or stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import visionstruct

pytestmark = pytest.mark.slow

HEAD = "from visionstruct.persistence.compiled_cache import njit\n"
MODULES = {
    "numbers": "STEP = 1\n",
    "inner": f"{HEAD}from visionstruct.numbers import STEP\n@njit()\ndef add(x): return x + STEP\n",
    "outer": f"{HEAD}from visionstruct import inner\n@njit()\ndef f(x): return 2 * inner.add(x)\n",
}


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "visionstruct").mkdir()
    (folder / "persistence").mkdir()
    for name in ("__init__.py", "persistence/compiled_cache.py", "persistence/files.py"):
        shutil.copy(Path(visionstruct.__file__).parent / name, folder / name)
    for name, text in MODULES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package):
    """The answer in a new process, and whether its code came from the cache."""
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment["VISIONSTRUCT_CACHE"] = str(package.with_name("cache"))
    script = "from visionstruct.outer import f; print(f(1), len(f.stats.cache_hits))"
    command = [sys.executable, "-B", "-c", script]
    answer, hits = subprocess.check_output(command, cwd=package.parent, env=environment).split()
    return int(answer), hits == b"1"


def test_a_change_in_another_file_is_compiled_and_replaces_the_old_code(package):
    assert [run(package), run(package)] == [(4, False), (4, True)]
    (package / "numbers.py").write_text("STEP = 2\n")
    assert run(package) == (6, False)
    (package / "inner.py").write_text(MODULES["inner"].replace("+", "-"))
    assert run(package) == (-2, False)
    assert len(list(package.rglob("*.nbc"))) == 2


def test_empty_and_cut_off_files_are_written_again(package):
    run(package)
    first, second = package.rglob("*.nbc")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-99])
    assert [run(package), run(package)] == [(4, False), (4, True)]


def test_a_place_that_cannot_be_written_is_passed_over(package):
    for blocked in (package / "__pycache__", package.with_name("cache")):
        blocked.touch()  # a file in a folder's place stops root too
    assert run(package) == (4, False)
    package.with_name("cache").unlink()
    assert [run(package), run(package)] == [(4, False), (4, True)]
