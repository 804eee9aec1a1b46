"""Workers on a Dask cluster, with an error when the cluster loses them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from visionstruct.errors import OptionError, VisionStructError, WorkerLost
from visionstruct.ssvm.workers import (
    Broadcast,
    Builder,
    Workers,
    apply_to_each,
    build_all,
    call_each,
    collect,
    deal,
    in_chunks,
)

CONNECT_SECONDS = 10  # the timeout; it allows for a busy scheduler or a worker's restart
QUEUE_SECONDS = 1800  # the wait for workers that the cluster has requested, as from a batch queue
POLL_SECONDS = 2  # the interval between checks that some worker is alive


class Cluster(Workers):
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client
        if not self._workers():
            raise VisionStructError(
                "the scheduler has no workers; start `dask worker`, or give a cluster that is slow "
                "to scale a minimum of one"
            )

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        chunks = in_chunks(items, len(self._living()))
        futures = [
            self.client.submit(apply_to_each, function, _Opaque(c), pure=False) for c in chunks
        ]
        # Dask cancels the remaining futures once nothing refers to them.
        return (item for future in futures for item in self._result(future))

    @contextmanager
    def host(self, builders: Sequence[Builder]) -> Iterator[Broadcast]:
        homes = self._living()[: len(builders)]

        def submit(home: str, *task: Any) -> Any:
            return self.client.submit(*task, workers=[home], allow_other_workers=True, pure=False)

        # Built by a task, not scattered, so that the scheduler rebuilds what a dead worker held.
        dealt = deal(builders, len(homes))
        groups = [submit(h, build_all, _Opaque(g)) for h, g in zip(homes, dealt, strict=True)]

        def broadcast(method: str, *arguments: Any) -> list[Any]:
            futures = [
                submit(home, call_each, group, method, _Opaque(arguments))
                for home, group in zip(homes, groups, strict=True)
            ]
            return collect([self._result(future) for future in futures])

        yield broadcast

    def _result(self, future: Any) -> Any:
        """Wait for a result, and raise if the last worker dies. Dask itself would wait for ever."""
        while True:
            try:
                return future.result(timeout=POLL_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    raise
            self._living()
            if future.status == "finished":  # its transfer may take longer than a poll
                return future.result(timeout=60 * CONNECT_SECONDS)

    def _living(self) -> list[str]:
        if not (workers := self._workers()):
            raise WorkerLost("the cluster's last worker died; start `dask worker`")
        return workers

    def _workers(self) -> list[str]:
        """List the workers' addresses, after a wait if there are none."""
        start, demand = time.monotonic(), None
        try:
            while not (workers := self.client.nthreads(callback_timeout=6 * CONNECT_SECONDS)):
                # An adaptive cluster starts workers only while a task waits for one.
                if demand is None or demand.done():
                    demand = self.client.submit(int, pure=False)
                ordered = getattr(self.client.cluster, "plan", None)
                if time.monotonic() - start > (QUEUE_SECONDS if ordered else 2 * CONNECT_SECONDS):
                    break
                time.sleep(POLL_SECONDS / 10)
        except OSError:
            raise _scheduler_lost() from None
        return sorted(workers)


class _Opaque:
    """Items that Dask passes on without searching them for tasks."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


@contextmanager
def open_cluster(scheduler: Any) -> Iterator[Cluster]:
    """Connect to Dask. `scheduler` is an address or a `distributed.Client`."""
    try:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise OptionError('a scheduler needs Dask: pip install ".[cluster]"') from None
    with ExitStack() as stack:
        client = (
            stack.enter_context(_connect(scheduler)) if isinstance(scheduler, str) else scheduler
        )
        try:
            yield Cluster(client)
        except KilledWorker:
            raise WorkerLost(
                "each worker that ran a step died, perhaps for lack of memory"
            ) from None
        except Exception as error:
            cut_off = isinstance(error, CancelledError | CommClosedError)
            if cut_off or (client.status != "running" and not isinstance(error, VisionStructError)):
                raise _scheduler_lost() from None
            raise


def _scheduler_lost() -> WorkerLost:
    return WorkerLost("the connection to the scheduler was lost")


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS / 2, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VisionStructError(f"cannot reach the scheduler at {address}: {error}") from None
    # The client would log a traceback for each failure, which we report in one line instead.
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        yield client
    finally:
        client.close()
        log.setLevel(level)
