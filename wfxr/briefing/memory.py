"""What a watch remembers from one briefing to the next, so that it says each thing once."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Literal

import msgspec

from wfxr.fires.lineage import heirs
from wfxr.fires.tracked import TrackedFires

KEPT_HOURS = 24  # after its end, for which a thing is remembered: the scans reach back so far


class Memory(msgspec.Struct):
    """As it is stored. Times are hours since 1970."""

    format_version: Literal[1]
    box: list[float]  # empty if none was given
    issued: float
    data_end: float  # when VIIRS had last seen the area
    # By a fire's id, a place or a source, and by what is known of it: the time until which that
    # stands. What begins again before then has not ended, and is no news.
    until: dict[str, dict[str, float]] = {}
    areas: dict[str, float] = {}  # km² by id, when the fire was first listed or its last run mapped
    unsent: dict[str, list[tuple[int, str]]] = {}  # by receiver: each event's severity and text
    assumed_until: float = 0  # what began by then is taken to have been said

    def begins(self, subject: str, what: str, since: float, until: float) -> bool:
        """Note something that has held `since` a time. Returns whether it is news."""
        known = self.until.setdefault(subject, {})
        is_news = since > known.get(what, self.assumed_until)
        known[what] = max(until, known.get(what, until))
        return is_news

    def goes_on(self, subject: str, what: str, until: float) -> None:
        """Note that something has not clearly ended, if it was known to hold."""
        if self.end_of(subject, what) > self.issued:
            self.until[subject][what] = until

    def end_of(self, subject: str, what: str) -> float:
        return self.until.get(subject, {}).get(what, -inf)

    def follow(self, regions: Sequence[TrackedFires]) -> None:
        """Hand what is known of fires whose ids have gone to those that have taken their places."""
        for gone, fires in heirs([*self.until, *self.areas], regions).items():
            known, area = self.until.pop(gone, {}), self.areas.pop(gone, 0)
            for fire in fires:
                self.areas[fire] = self.areas.get(fire, 0) + area
                for what, until in known.items():
                    self.begins(fire, what, until, until)

    def advance(self, issued: float, data_end: float) -> None:
        """Become the memory of a later briefing."""
        self.issued, self.data_end, oldest = issued, data_end, issued - KEPT_HOURS
        self.until = {name: own for name, own in self.until.items() if max(own.values()) > oldest}
        self.assumed_until = 0
