"""One writer at a time, on a disk or an object store.

A writer leaves a file of its own, then lists the others. It goes ahead only if there are none, and
keeps changing its file while it works. A file that has stopped changing is a killed writer's.
"""

import hashlib
import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from wfxr.errors import BusyError

BEAT, STALE, PATIENCE = 3.0, 30.0, 900.0  # seconds
log = logging.getLogger(__name__)


@contextmanager
def locked(filesystem: Any, stem: str, label: str) -> Iterator[Callable[[], None]]:
    """Wait for the lock whose files start with `stem`. Yields a check that it is still held."""
    path = f"{stem}.{_machine()}.{os.getpid()}.{uuid.uuid4().hex[:8]}"
    _acquire(filesystem, stem, path, label)
    done = threading.Event()

    def is_held() -> bool:
        filesystem.invalidate_cache()
        return filesystem.exists(path)

    def beat() -> None:
        while not done.wait(BEAT):
            with suppress(OSError):  # the next may get through
                if not is_held():
                    return
                filesystem.pipe_file(path, uuid.uuid4().bytes)

    def check() -> None:
        if not is_held():
            raise BusyError(f"{label}: this job stalled, and another took over. Run it again.")

    (heart := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield check
    finally:
        done.set()
        heart.join()
        _remove(filesystem, path)


def _acquire(filesystem: Any, stem: str, path: str, label: str) -> None:
    first_seen: dict[tuple[str, bytes], float] = {}

    def rivals() -> list[str]:
        filesystem.invalidate_cache()
        folder, alive = stem.rpartition("/")[0], []
        with suppress(FileNotFoundError):
            for other in filesystem.ls(folder, detail=False):
                if other.startswith(f"{stem}.") and other != path:
                    with suppress(FileNotFoundError):
                        state = other, filesystem.cat_file(other)
                        still = time.monotonic() - first_seen.setdefault(state, time.monotonic())
                        if still > STALE or _has_died(other):
                            _remove(filesystem, other)
                        else:
                            alive.append(other)
        return alive

    deadline, told = time.monotonic() + PATIENCE, False
    while time.monotonic() < deadline:
        if not rivals():
            filesystem.pipe_file(path, b"")
            if not rivals():
                return
            _remove(filesystem, path)
        if not told:
            log.warning("%s is being written by another job; waiting for it.", label)
        told = True
        time.sleep(random.SystemRandom().uniform(0.1, 1))
    raise BusyError(f"{label}: another job has been writing to it for {PATIENCE / 60:.0f} minutes.")


def _machine() -> str:
    """Names the processes that share this one's numbering, which containers do not."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")  # noqa: PTH115
    facts = socket.gethostname(), psutil.boot_time(), namespace
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _has_died(path: str) -> bool:
    machine, pid, _ = path.rsplit(".", 3)[1:]
    return machine == _machine() and pid.isdigit() and not psutil.pid_exists(int(pid))


def _remove(filesystem: Any, path: str) -> None:
    with suppress(FileNotFoundError):
        filesystem.rm_file(path)
