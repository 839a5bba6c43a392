"""Run many Dask tasks on whatever scheduler is current, with progress."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
from dask.callbacks import Callback

from wfxr.errors import BusyError, InputError

PATIENCE = 60  # seconds
log = logging.getLogger(__name__)
Progress = Callable[[int, int], None]  # given the tasks done, and all tasks


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, or None."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def run_all(
    tasks: Sequence[Any],
    progress: Progress | None = None,
    receive: Callable[[int, Any], None] | None = None,
) -> None:
    """Compute delayed tasks. Hand each one's number and result to `receive`, in this thread, and
    let go of it at once.
    """
    waiting = {task.key: number for number, task in enumerate(tasks)}

    def finished(key: Any, result: Any) -> None:
        number = waiting.pop(key)
        if receive:
            receive(number, result)
        if progress:
            progress(len(tasks) - len(waiting), len(tasks))

    def after_task(key: Any, result: Any, _graph: Any, state: Any, _worker: Any) -> None:
        if key in waiting:
            finished(key, result)
            state["cache"][key] = None

    if client := current_client():
        from distributed import as_completed

        for future in as_completed(client.compute(list(tasks), optimize_graph=False)):
            finished(future.key, future.result())
    else:
        # Given to this call alone: another thread's could take away one that is registered.
        callbacks = [*Callback.active, (None, None, None, after_task, None)]
        results = dask.compute(*tasks, optimize_graph=False, callbacks=callbacks)
        for key, number in list(waiting.items()):  # a scheduler need not call back
            finished(key, results[number])


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Compute on a scheduler, which must have a worker within a minute."""
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"The scheduler {address} cannot be reached: {error}") from None
    with client:
        if not client.nthreads():
            log.warning("The scheduler has no workers; waiting %d seconds for one.", PATIENCE)
        try:
            client.wait_for_workers(1, PATIENCE)
        except TimeoutError:
            raise BusyError(f"The scheduler {address} has no workers. Start one.") from None
        yield
