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

import psutil

from wfxr.errors import BusyError
from wfxr.io.staging import Place

BEAT_S = 3.0  # between a writer's changes to its file
LAPSE_S = 30.0  # for which a file may stay the same
PATIENCE_S = 900.0  # for which a writer waits for another
log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Place, name: str, label: str) -> Iterator[Callable[[], None]]:
    """Wait for the folder's lock of that name. Yields a check that it is still held."""
    prefix = f".{name}.lock."
    own = folder / f"{prefix}{_machine()}.{os.getpid()}.{uuid.uuid4().hex[:8]}"
    _acquire(own, prefix, label)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_S):
            with suppress(OSError):  # the next may get through
                if not own.exists():
                    return
                own.write(uuid.uuid4().bytes)

    def check() -> None:
        if not own.exists():
            raise BusyError(f"{label}: this job stalled, and another took over. Run it again.")

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        done.set()
        heart.join()
        own.remove()


def _acquire(own: Place, prefix: str, label: str) -> None:
    first_seen: dict[tuple[Place, bytes], float] = {}

    def is_alive(other: Place) -> bool:
        """Whether another writer's file still counts. One that does not is removed."""
        with suppress(FileNotFoundError):
            since = first_seen.setdefault((other, other.read()), time.monotonic())
            if time.monotonic() - since <= LAPSE_S and not _has_died(other.name):
                return True
            other.remove()
        return False

    def rivals() -> list[Place]:
        others = (name for name in own.parent.names() - {own.name} if name.startswith(prefix))
        return [own.parent / name for name in others if is_alive(own.parent / name)]

    deadline, told = time.monotonic() + PATIENCE_S, False
    while time.monotonic() < deadline:
        if not rivals():
            own.write(b"")
            if not rivals():
                return
            own.remove()
        if not told:
            log.warning("%s is being written by another job; waiting for it.", label)
        told = True
        time.sleep(random.SystemRandom().uniform(0.1, 1))
    minutes = PATIENCE_S // 60
    raise BusyError(f"{label}: another job has been writing to it for {minutes:g} minutes.")


def _machine() -> str:
    """A name for the processes that share this one's numbering, which containers do not."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")  # noqa: PTH115
    facts = socket.gethostname(), psutil.boot_time(), namespace
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _has_died(name: str) -> bool:
    machine, pid, _ = name.rsplit(".", 3)[1:]
    return machine == _machine() and pid.isdigit() and not psutil.pid_exists(int(pid))
