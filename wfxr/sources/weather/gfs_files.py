"""One field out of GFS's files on a server, found by the index that lies beside each."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import pandas as pd
import xarray as xr
from rasterio.errors import RasterioError

from wfxr.cube.clock import now
from wfxr.errors import InputError
from wfxr.io import cache
from wfxr.io.grib import open_grib
from wfxr.io.http import Client

STEP_HOURS = 3
KEPT = pd.Timedelta(days=3)  # after a run, if it was fetched in that time
# Such as "anl", "9 hour fcst", "6-9 hour acc fcst" and "0-1 day acc fcst".
STEP_NAME = re.compile(r"anl|(?:(\d+)-)?\d+ (hour|day) (?:(\w+) )?fcst")
T = TypeVar("T")


class NoFieldError(InputError):
    def __init__(self, label: str, hour: int) -> None:
        super().__init__(f"its index has no field {label!r} at hour {hour}.")
        self.label = label


class _Message(NamedTuple):
    run: pd.Timestamp
    hour: int
    start: int  # bytes
    stop: int | None
    since_hour: int  # of a sum, mean or extreme; otherwise `hour`
    accumulated: bool


@dataclass(frozen=True)
class Files:
    """A file that is not there, or not yet, raises `http.MissingError`."""

    client: Client
    address: Callable[[pd.Timestamp, int], str]
    folder: Path

    def prune(self) -> None:
        """A job that runs all season fetches over half a gigabyte a day."""
        cache.prune(self.folder, now() - KEPT)

    def prefetch(self, run: pd.Timestamp, hour: int, label: str) -> None:
        self._content(self._messages(run, hour, label)[0], _whole_message)

    def field(self, run: pd.Timestamp, hour: int, label: str) -> xr.DataArray:
        """A field over (y, x). Of an accumulated field, the amount in the last `STEP_HOURS`."""
        messages = self._messages(run, hour, label)
        if not messages[0].accumulated or messages[0].since_hour == hour - STEP_HOURS:
            return self._content(messages[0], _decoded)
        before = {m.since_hour: m for m in self._messages(run, hour - STEP_HOURS, label)}
        if (message := next((m for m in messages if m.since_hour in before), None)) is None:
            raise NoFieldError(label, hour - STEP_HOURS)
        total, earlier = (self._content(m, _decoded) for m in (message, before[message.since_hour]))
        return (total - earlier.values).clip(min=0)  # each is rounded on its own

    def _messages(self, run: pd.Timestamp, hour: int, label: str) -> list[_Message]:
        """The messages of one name and level: the instantaneous first, then the shortest period."""
        index = f"{self.address(run, hour)}.idx"
        lines = cache.cached(self._path(run, index), lambda: self.client.get(index), _index_lines)
        found = []
        for _, offset, _, name, level, step, *_ in lines:
            if f"{name}:{level}" == label and (match := STEP_NAME.fullmatch(step)):
                later = (int(line[1]) for line in lines if int(line[1]) > int(offset))
                since = int(match[1]) * (24 if match[2] == "day" else 1) if match[1] else hour
                stop = min(later, default=None)  # a message runs to the next offset
                found.append(_Message(run, hour, int(offset), stop, since, match[3] == "acc"))
        if not found:
            raise NoFieldError(label, hour)
        return sorted(found, key=lambda message: -message.since_hour)

    def _content(self, message: _Message, parse: Callable[[bytes], T]) -> T:
        address = self.address(message.run, message.hour)
        fetch = partial(self.client.get, address, message.start, message.stop)
        return cache.cached(self._path(message.run, address, message.start), fetch, parse)

    def _path(self, run: pd.Timestamp, address: str, start: int | None = None) -> Path:
        """Where the cache keeps a file, or its message at an offset."""
        folder = cache.day_folder(self.folder, run) if now() - run < KEPT else self.folder
        return folder / hashlib.sha256(f"{address} {start}".encode()).hexdigest()


def _index_lines(content: bytes) -> list[list[str]]:
    """A line is number:offset:run:NAME:level:step:"""
    lines = [line.split(":") for line in content.decode(errors="replace").strip().splitlines()]
    sound = all(len(line) > 6 and line[1].isdecimal() for line in lines)
    if not (sound and content.startswith(b"1:0:d=")):
        raise InputError("it is not a GRIB index, or it is cut off.")
    return lines


def _whole_message(content: bytes) -> bytes:
    framed = content.startswith(b"GRIB") and content.endswith(b"7777")
    if not (framed and int.from_bytes(content[8:16]) == len(content)):
        raise InputError("the server did not send the one GRIB message that was asked for.")
    return content


def _decoded(content: bytes) -> xr.DataArray:
    try:
        (values,) = open_grib(_whole_message(content)).data_vars.values()
        return values[0].reset_coords(drop=True).load()
    except RasterioError:
        raise InputError("a GRIB message is damaged.") from None
