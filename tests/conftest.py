import importlib
import importlib.util
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from tiny_data import TASKS, write_folder

from visionstruct.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def private_feature_cache(tmp_path_factory):
    """One for the whole run, so that the test processes share their fitted features."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VISIONSTRUCT_CACHE", str(root / "cache"))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VISIONSTRUCT_DATA")
    if not folder or not Path(folder).is_dir():
        stop = pytest.fail if folder else pytest.skip  # .ci/run always sets it
        stop("VISIONSTRUCT_DATA does not name a folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def require():
    """Get an optional module or program. Its absence skips the test, except in CI."""

    def find(module=None, *, program=None):
        found = shutil.which(program) if program else importlib.util.find_spec(module.split(".")[0])
        if not found:
            stop = pytest.fail if os.environ.get("VISIONSTRUCT_REQUIRE_EXTRAS") else pytest.skip
            stop(f"{program or module} is not installed")
        return found if program else importlib.import_module(module)

    return find


@pytest.fixture(scope="session")
def downloads():
    """For a test that fetches pretrained weights, which the plain test command must not do."""
    if not os.environ.get("VISIONSTRUCT_REQUIRE_EXTRAS"):
        pytest.skip("VISIONSTRUCT_REQUIRE_EXTRAS is not set, so no weights are downloaded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {task: write_folder(task, tmp_path_factory.mktemp(task)) for task in TASKS}
