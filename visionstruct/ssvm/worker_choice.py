"""Opening the workers that a fit asks for: this process, local processes or a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib.externals.loky.process_executor import TerminatedWorkerError

from visionstruct.errors import WorkerLost
from visionstruct.ssvm.cluster import open_cluster
from visionstruct.ssvm.workers import Processes, Workers, job_count


@contextmanager
def open_workers(jobs: int | None = 1, scheduler: Any = None) -> Iterator[Workers]:
    """Start the workers.

    `jobs=-1` takes a process per core. `scheduler` is an address or a `distributed.Client`.
    """
    count = job_count(jobs)
    with ExitStack() as stack:
        if scheduler is not None:
            yield stack.enter_context(open_cluster(scheduler))
        elif count > 1:
            processes = Processes(count)
            stack.callback(processes.close)
            try:
                yield processes
            except TerminatedWorkerError:
                raise WorkerLost(
                    "a worker process died, perhaps killed for lack of memory; try fewer --jobs"
                ) from None
        else:
            yield Workers()
