"""Notes when a peer's weights first reach each objective. These scripts must run on Python 3.6."""

import json
import time
from contextlib import suppress


class Finished(Exception):
    pass


class Stopwatch:
    def __init__(self, targets: list, limit: float) -> None:
        self.targets, self.limit, self.seconds = targets, limit, [None] * len(targets)
        self.started = time.perf_counter()

    def record(self, objective: float) -> None:
        elapsed = time.perf_counter() - self.started
        for place, target in enumerate(self.targets):
            if self.seconds[place] is None and objective <= target:
                self.seconds[place] = elapsed
        if None not in self.seconds or elapsed > self.limit:
            raise Finished

    def run(self, fit: object) -> None:
        with suppress(Finished):
            fit()
        print(json.dumps(self.seconds))
