"""Run many Dask tasks on whatever scheduler is current, with progress."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.callbacks import Callback

Progress = Callable[[int, int], None]  # given the tasks done, and all tasks


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, or None."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def run_all(
    tasks: Sequence[Any],
    progress: Progress | None = None,
    receive: Callable[[int, Any], None] | None = None,
) -> None:
    """Compute delayed tasks. On a cluster, hand each one's number and result to `receive`, and
    let go of it at once.
    """
    waiting = {task.key for task in tasks}

    def finished(key: Any, *_: Any) -> None:
        if progress and key in waiting:
            waiting.remove(key)
            progress(len(tasks) - len(waiting), len(tasks))

    if not (client := current_client()):
        with Callback(posttask=finished):
            dask.compute(*tasks)
        return
    from distributed import as_completed

    numbers: dict[Any, list[int]] = {}
    for number, task in enumerate(tasks):
        numbers.setdefault(task.key, []).append(number)
    for future in as_completed(client.compute(list(tasks), optimize_graph=False)):
        result = future.result()
        for number in numbers[future.key] if receive else ():
            receive(number, result)  # type: ignore[misc]
        finished(future.key)
