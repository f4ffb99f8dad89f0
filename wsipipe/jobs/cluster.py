"""A pool of Dask workers."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, as_completed

from wsipipe.jobs.compute import Compute
from wsipipe.jobs.flow import Pool, Task, WorkerDied
from wsipipe.jobs.needs import Needs


class DaskPool:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.tickets: dict[Future, object] = {}
        self.completed = as_completed(loop=client.loop, with_results=True, raise_errors=False)

    def capacity(self) -> int:
        return 2 * max(1, sum(self.client.nthreads().values()))

    def submit(self, name: str, task: Task, ticket: object) -> None:
        future = self.client.submit(task, key=f"{name}-{uuid.uuid4().hex}")
        self.tickets[future] = ticket
        self.completed.add(future)

    def finished(self) -> list[tuple[Any, Any]]:
        done = []
        for future, result in self.completed.next_batch(block=True):
            if future.status == "error":
                result = WorkerDied() if isinstance(result[1], KilledWorker) else result[1]
            done.append((self.tickets.pop(future), result))
        return done


@contextmanager
def connect(compute: Compute, needs: Needs) -> Iterator[Pool]:
    if isinstance(compute.cluster, Client):
        yield DaskPool(compute.cluster)
        return
    with (
        LocalCluster(
            n_workers=compute.workers or CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield DaskPool(client)
