"""Keep watch over a folder: remember what has been said there, and send it to whoever is on duty.

The memory is published with the briefing, in one transaction, and holds the events that are yet to
be sent. So a kill loses none, and repeats a message only if it comes just after the sending.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
import msgspec
import pandas as pd
import xarray as xr

from wfxr.briefing import words
from wfxr.briefing.memory import Memory
from wfxr.cube.clock import hours_of
from wfxr.cube.results import issue_time_of
from wfxr.cube.schema import follows_detections
from wfxr.cube.space.grid import Grid
from wfxr.io.messages import Receiver
from wfxr.io.staging import Place, replacing
from wfxr.workflows.outlook_history import EarlierOutlooks

if TYPE_CHECKING:
    from wfxr.briefing.content import Briefing

FILE = "outlook_watch.json"
log = logging.getLogger(__name__)


def receivers_of(notify: str | Sequence[str] | None) -> list[Receiver]:
    urls = os.environ.get("WFXR_NOTIFY", "").split() if notify is None else notify
    return [Receiver(url, n) for n, url in enumerate([urls] if isinstance(urls, str) else urls, 1)]


@dataclass(frozen=True, eq=False)
class Watch:
    place: Place  # of its memory
    box: list[float]
    receivers: Sequence[Receiver]
    earlier: EarlierOutlooks | None
    feeds_are_lost: bool

    def compare(self, briefing: Briefing, draft: Path) -> dict[str, Any]:
        """A briefing's `events` and `changes`. The memory to publish with it goes to `draft`."""
        from wfxr.briefing.events import SEVERITY, Comparison  # GeoPandas is slow to import

        issued, stored = issue_time_of(briefing.outlook), self._stored()
        now = hours_of(issued)
        last = stored or self._from_archive(briefing)
        is_first = last is None or last.box != self.box or last.issued > now
        memory = Memory(1, self.box, now, now) if is_first or not last else last
        events, changes = Comparison(briefing, memory, is_first, self.feeds_are_lost).news()

        waiting = self._waiting(stored.unsent if stored else {})
        label = "SIMULATED. " * ("simulated" in briefing.outlook.attrs)
        zones, middle = dict(briefing.incidents[["id", "time_zone"]].values), _zone_of(briefing)
        local = (issued.tz_localize("UTC").tz_convert(zones.get(e.fire, middle)) for e in events)
        lines = [
            (SEVERITY[event.kind], f"{label}{time:%a %H:%M %Z}. {event.text}")
            for event, time in zip(events, local, strict=True)
        ]
        memory.unsent = {
            key: sorted(lines + own, key=itemgetter(0)) for key, own in waiting.items()
        }
        draft.write_bytes(msgspec.json.encode(memory, enc_hook=float))
        return {"events": [event._asdict() for event in events], "changes": changes}

    def send(self) -> list[str]:
        """Send each receiver one message, if it has events waiting. Returns notes on failures."""
        notes: list[str] = []
        if not self.receivers or not (memory := self._stored()):
            return notes
        memory.unsent = self._waiting(memory.unsent)
        for receiver in self.receivers:
            lines = memory.unsent[receiver.key]
            events = words.count(len(lines), "event", "events")
            if lines and (sent := receiver.send(f"wfxr: {events}", [text for _, text in lines])):
                del lines[:sent]
                with replacing(self.place) as draft:
                    draft.write(msgspec.json.encode(memory))
            elif lines:
                notes += [
                    f"NOT SENT to receiver {receiver.number}: {events}. The next run will try."
                ]
                log.warning(notes[-1])
        return notes

    def _waiting(self, unsent: dict[str, list]) -> dict[str, list]:
        """What each receiver has yet to be sent. A new one takes over from one that has gone, as
        when a URL is corrected. A run with none keeps the last one's, lest it silence them.
        """
        keys = [receiver.key for receiver in self.receivers] or list(unsent)
        left = (lines for key, lines in unsent.items() if key not in keys)
        return {key: unsent[key] if key in unsent else next(left, []) for key in keys}

    def _stored(self) -> Memory | None:
        try:
            return msgspec.json.decode(self.place.read(), type=Memory)
        except msgspec.DecodeError:
            log.warning("%s is damaged or of a newer wfxr, so it is replaced.", self.place.label)
        except FileNotFoundError:
            pass
        return None

    def _from_archive(self, briefing: Briefing) -> Memory | None:
        """The memory that the archive's last entry stands for, if it is of the same area."""
        from wfxr.briefing.recall import recalled

        # The briefing itself says so if the archive cannot be read.
        with suppress(Exception), dask.config.set(scheduler="threads"):
            entries = self.earlier and self.earlier.last_entries(issue_time_of(briefing.outlook))
            if entries and _is_same_area(entries[0], briefing.outlook):
                return recalled(entries, briefing, self.box)
        return None


def _is_same_area(entry: xr.Dataset, outlook: xr.Dataset) -> bool:
    if follows_detections(outlook):
        return follows_detections(entry)
    return Grid.of(entry).matches(Grid.of(outlook))


def _zone_of(briefing: Briefing) -> str:
    """The time zone in the middle of the area."""
    from wfxr.fires.towns import nearest_towns

    grid = Grid.of(briefing.outlook)
    lon, lat = grid.lonlat(grid.height // 2, grid.width // 2)
    return nearest_towns(pd.DataFrame({"fire": [0], "lon": lon, "lat": lat}))["time_zone"][0]
