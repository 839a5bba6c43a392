"""What wfxr raises when the fault lies in what it was given."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager


class WfxrError(Exception):
    """Base class. The message says what was found, what was expected and what to do."""

    exit_status = 1


class InputError(WfxrError, ValueError):
    """A file, URL or option cannot be used."""


class ExtentError(InputError):
    """No one grid fits the area."""


class LateFeedError(InputError):
    """The data have not arrived, or their server is down. The same call may work later."""

    exit_status = 3


class CubeError(WfxrError, ValueError):
    """A dataset lacks what an operation needs."""


class NoOverlapError(CubeError):
    """A raster has no value on a cube's ground or days."""


class NotYetError(CubeError):
    """A forecast's days have not all been seen yet, so it cannot be scored."""

    exit_status = 4


class ModelError(WfxrError, ValueError):
    """A model cannot be loaded, or does not fit the cube."""


class OutputError(WfxrError, OSError):
    """A product cannot be written where it was asked for."""


class BusyError(OutputError):
    """Another job holds the output, or a cluster has no workers."""

    exit_status = 5


class MissingExtraError(WfxrError, ImportError):
    """An optional part of wfxr is not installed."""


def check_choice(name: str, given: object, choices: Collection[object]) -> None:
    """Refuse a value of the argument `name` that is not one of its `choices`."""
    if given not in list(choices):  # a list, since what was given may not be hashable
        raise InputError(f"Unknown {name}: {given!r}. Choose from {', '.join(map(str, choices))}.")


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Round an import: name the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from the extra wfxr[{extra}]. "
            f"In wfxr's folder, run: pip install '.[{extra}]'"
        ) from None
