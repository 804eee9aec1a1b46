"""Long work in a process of its own, with its status on disk, so that it outlives the server.

A job's commands write into its scratch folder. Only when all have succeeded do those files replace
the earlier ones, so a job that is stopped or fails loses nothing.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from visionstruct.errors import DataError
from visionstruct.learning.editor import Json
from visionstruct.persistence.files import atomic_write

JOBS = "jobs"
_LINES, _POLL_SECONDS = 12, 0.2


class Job:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder.absolute(), name
        self.scratch = self.folder / JOBS / name
        self._status, self._log, self._stop, self._lock, self._made = (
            self.scratch.with_suffix(end) for end in (".json", ".log", ".stop", ".lock", ".made")
        )
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def made(self) -> Json | None:
        """The `about` that `start` was given for the last run that succeeded."""
        return _read(self._made)

    def state(self) -> Json:
        """Return the job's status and its last lines of output.

        The status is None, "running", "done", "failed", "stopped" or "interrupted".
        """
        alive = self._is_alive()  # read first, since a runner writes its status before it ends
        status = (_read(self._status) or {}).get("status")
        lines = self._log.read_text("utf-8", "replace").splitlines() if self._log.exists() else []
        lost = status == "running" and not alive
        return {"status": "interrupted" if lost else status, "lines": lines[-_LINES:]}

    def prepare(self) -> None:
        if self.state()["status"] == "running":
            raise DataError(f"the job {self.name} is running already; stop it first")
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        self._stop.unlink(missing_ok=True)

    def start(self, commands: Sequence[Sequence[object]], about: Json) -> None:
        """Start the commands, each a Python module with its arguments. Call `prepare` first."""
        lines = [list(map(str, command)) for command in commands]
        _write(self._status, {"status": "running", "commands": lines, "about": about})
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self.folder, self.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self) -> None:
        if self.state()["status"] == "running":
            self._stop.touch()

    def run(self) -> None:
        """Run the commands in turn and publish their files, in the job's own process."""
        with FileLock(self._lock):
            order, status = _read(self._status) or {}, "done"
            for command in order["commands"]:
                if (status := self._outcome(command)) != "done":
                    break
            else:
                self._publish()
                _write(self._made, order["about"])
            shutil.rmtree(self.scratch, ignore_errors=True)
            _write(self._status, {"status": status})

    def _outcome(self, command: Sequence[str]) -> str:
        process = psutil.Popen([sys.executable, "-X", "utf8", "-m", *command])
        while not self._stop.exists():
            with suppress(psutil.TimeoutExpired):
                return "failed" if process.wait(_POLL_SECONDS) else "done"
        for one in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                one.kill()
        process.wait()
        return "stopped"

    def _publish(self) -> None:
        for new in list(self.scratch.iterdir()):
            if (old := self.folder / new.name).is_dir():
                old.rename(self.scratch / f"{new.name}.old")
            new.replace(old)

    def _is_alive(self) -> bool:
        if self._process and self._process.poll() is None:
            return True
        with suppress(Timeout):
            if self._lock.exists():
                FileLock(self._lock).acquire(blocking=False).lock.release()
            return False
        return True


def _read(path: Path) -> Json | None:
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return None


def _write(path: Path, content: Json) -> None:
    with atomic_write(path, durable=False) as stream:
        stream.write(json.dumps(content).encode())


if __name__ == "__main__":
    Job(Path(sys.argv[1]), sys.argv[2]).run()
