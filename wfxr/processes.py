"""Share large, independent jobs between this process and others.

Threads would not do: work on small arrays hands Python's interpreter lock to and fro so often that
two threads take as long as one.
"""

import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from operator import call
from queue import SimpleQueue
from typing import Any

import dask
import loky
import psutil
from dask.system import CPU_COUNT

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DASK_SCHEDULER": "synchronous"}


class Processes:
    """Further processes, which `warm_up` while this one goes on. There are none until `start`."""

    def __init__(self, warm_up: Callable[[], None]) -> None:
        self.warm_up = warm_up
        self.started: list[Any] = []

    def start(self, most: int) -> None:
        """Start some, but no more than there are further cores."""
        for _ in range(min(most, CPU_COUNT - 1)):
            self.started.append(loky.ProcessPoolExecutor(1, env=ONE_THREAD))
            self.started[-1].submit(_start, os.getpid(), self.warm_up)

    def close(self) -> None:
        while self.started:
            self.started.pop().shutdown(kill_workers=True)

    def run(self, jobs: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        """Each job's result, in order. This process takes its turn with the others."""
        if not self.started:
            yield from map(call, jobs)
            return
        idle: SimpleQueue[Executor | None] = SimpleQueue()
        for process in [None, *self.started]:
            idle.put(process)

        def run(job: Callable[[], Any]) -> Any:
            process = idle.get()
            try:
                return process.submit(job).result() if process else job()
            finally:
                idle.put(process)

        with dask.config.set(scheduler="synchronous"), ThreadPoolExecutor(idle.qsize()) as turns:
            yield from turns.map(run, jobs)


def _start(parent: int, warm_up: Callable[[], None]) -> None:
    def end_with_parent() -> None:
        """A job that is killed must write no more, since the next one takes its place."""
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()  # the libraries make a million lasting objects, which are not worth sweeping
    warm_up()
    gc.freeze()
    gc.enable()
