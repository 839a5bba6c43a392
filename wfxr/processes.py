"""Share large, independent jobs between this process and others.

Threads would not do: work on small arrays hands Python's interpreter lock to and fro so often that
two threads take as long as one.
"""

import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from queue import SimpleQueue
from typing import Any

import dask
import loky
import psutil

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DASK_SCHEDULER": "synchronous"}


@contextmanager
def further_processes(count: int, module: str) -> Iterator[list[Executor]]:
    """Start some processes, which import a module while this one goes on."""
    started = [loky.ProcessPoolExecutor(1, env=ONE_THREAD) for _ in range(count)]
    try:
        for process in started:
            process.submit(_start, os.getpid(), module)
        yield list(started)
    finally:
        for process in started:
            process.shutdown(kill_workers=True)


def share_out(function: Callable, jobs: Sequence[Any], processes: Sequence[Executor]) -> Iterator:
    """The function's result for each job, in order. This process takes its turn with the others."""
    if not processes:
        yield from map(function, jobs)
        return
    idle: SimpleQueue[Executor | None] = SimpleQueue()
    for process in [None, *processes]:
        idle.put(process)

    def run(job: Any) -> Any:
        process = idle.get()
        try:
            return process.submit(function, job).result() if process else function(job)
        finally:
            idle.put(process)

    with dask.config.set(scheduler="synchronous"), ThreadPoolExecutor(len(processes) + 1) as turns:
        yield from turns.map(run, jobs)


def _start(parent: int, module: str) -> None:
    def end_with_parent() -> None:
        """A job that is killed must write no more, since the next one takes its place."""
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()  # the libraries make a million lasting objects, which are not worth sweeping
    import_module(module)
    gc.freeze()
    gc.enable()
