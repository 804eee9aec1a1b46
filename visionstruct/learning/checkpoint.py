"""The solved stages of a fit and the solver's latest state, kept on disk as training goes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from visionstruct.errors import ModelError
from visionstruct.features.cache import code_digest
from visionstruct.persistence.archive import read_archive, write_archive
from visionstruct.ssvm.master import State
from visionstruct.ssvm.solve import Solution

SECONDS_BETWEEN_SAVES = 5.0
# Wait this multiple of a save's duration, so saving takes at most 3% of the time.
WORK_PER_SAVE = 30


class Checkpoint:
    """A fit's progress on disk.

    `identity` names what must not change before a resume: each option, and the data.
    """

    def __init__(self, path: Path | None, identity: dict[str, str], resume: bool) -> None:
        self.path = path
        self.record: dict[str, Any] = {"identity": identity, "solved": {}, "stage": "", "state": {}}
        self.due = time.monotonic() + SECONDS_BETWEEN_SAVES
        if path and resume:
            self.record = read_archive(path, "checkpoint")
            self.confirm(identity)
        # Another version of the code may pose other problems, which the stored weights would not
        # fit.
        self.is_outdated = (
            self.record.setdefault("code", "" if resume else code_digest()) != code_digest()
        )
        if self.is_outdated:
            self.record |= {"code": code_digest(), "solved": {}, "stage": "", "state": {}}

    def confirm(self, identity: dict[str, str]) -> None:
        """Add entries to the identity, and refuse to resume if the stopped run's differ."""
        known = self.record["identity"]
        if changed := [k for k, v in identity.items() if known.setdefault(k, v) != v]:
            raise ModelError(
                f"{self.path} comes from other data or settings (it differs in: "
                f"{', '.join(changed)}); undo the change, or train without resuming"
            )

    def state(self, stage: str) -> State | None:
        return self.record["state"] if self.record["stage"] == stage else None

    def solved(self, stage: str) -> Solution | None:
        if stage not in self.record["solved"]:
            return None
        w, history = self.record["solved"][stage]
        return Solution(w, history, self.state(stage) or {"w": w})

    def offer(self, stage: str, state: Callable[[], State]) -> None:
        """Save the state, if a save is due."""
        if self.path and time.monotonic() >= self.due:
            self.save(stage, state())

    def finish(self, stage: str, solution: Solution) -> None:
        self.record["solved"][stage] = solution.w, solution.history
        self.save(stage, solution.state)

    def save(self, stage: str, state: State) -> None:
        if self.path:
            started = time.monotonic()
            self.record |= {"stage": "", "state": {}}  # a state is large, so only the file keeps it
            record = self.record | {"stage": stage, "state": state}
            write_archive(self.path, "checkpoint", record, compress=False)
            cost = time.monotonic() - started
            self.due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, WORK_PER_SAVE * cost)
