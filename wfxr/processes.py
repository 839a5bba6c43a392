"""Share large, independent jobs between this process and forks of it.

Threads would not do: work on small arrays hands Python's interpreter lock to and fro so often that
two threads take as long as one. Nor would fresh processes, which take seconds over their imports.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

import dask
from dask.system import CPU_COUNT

Job = Callable[[], Any]
_inherited: list[Job] = []  # in a fork


def forks_for(jobs: int) -> int:
    """How many forks can help with so many jobs. Only Linux forks safely."""
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return max(min(jobs, CPU_COUNT) - 1, 0) * may_fork


def shared_out(jobs: Sequence[Job], forks: int) -> Iterator[Any]:
    """Each job's result, in order. This process takes its turn with the forks."""
    if not forks:
        yield from (job() for job in jobs)
        return
    idle: SimpleQueue[Callable[[int], Any]] = SimpleQueue()

    def run(number: int) -> Any:
        process = idle.get()
        try:
            return process(number)
        finally:
            idle.put(process)

    with dask.config.set(scheduler="synchronous"), ExitStack() as stack:
        pool = ProcessPoolExecutor(forks, multiprocessing.get_context("fork"), _start, (jobs,))
        stack.enter_context(pool).submit(os.getpid)  # it forks now, before any job has begun
        idle.put(lambda number: jobs[number]())
        for _ in range(forks):
            idle.put(lambda number: pool.submit(_run_inherited, number).result())
        yield from stack.enter_context(ThreadPoolExecutor(1 + forks)).map(run, range(len(jobs)))


def _start(jobs: Sequence[Job]) -> None:
    def end_with_parent() -> None:
        """A job that is killed must write no more, since the next one takes its place."""
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _inherited.extend(jobs)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_inherited(number: int) -> Any:
    """In a new thread, since OpenMP would wait for those of the thread that was forked."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_inherited[number]).result()
