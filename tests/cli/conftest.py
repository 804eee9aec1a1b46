from typing import NamedTuple

import pytest
from tiny_data import TASKS, write_folder

from visionstruct.cli.main import main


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
