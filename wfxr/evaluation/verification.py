"""Score past forecasts or outlooks against what was then detected."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import EXTENT, FORECAST, OUTLOOK, WHAT_IF, ResultKind, require_kind
from wfxr.cube.space.grid import north_up
from wfxr.errors import CubeError, NotYetError
from wfxr.evaluation.days import Days
from wfxr.evaluation.outlooks import Horizons
from wfxr.evaluation.truth import Pending, Truth, Unfit, doubts, truth_for

SCORERS: dict[ResultKind, type[Days | Horizons]] = {FORECAST: Days, OUTLOOK: Horizons}
NAMED_STEPS = 4  # of those that were not scored for one reason


def verify(
    result: xr.Dataset, truth: Truth, *, allow_incomplete: bool = False, step: int | None = None
) -> pd.DataFrame:
    """See `ds.fire.verify`.

    `step` scores one day or horizon alone. To slice an outlook instead would narrow its ranges,
    since members are drawn on the ground that its last horizon reaches.
    """
    return verify_parts([result], partial(truth_for, truth=truth), allow_incomplete, step)


def verify_parts(
    parts: Sequence[xr.Dataset],
    truth_of: Callable[[xr.Dataset], xr.Dataset],
    allow_incomplete: bool,
    step: int | None = None,
) -> pd.DataFrame:
    """Score a store's parts, each against the truth on its own grid.

    A part whose overpasses are still to come does not hold up the others.
    """
    kind = require_kind(parts[0])
    archives, notes = _without_what_ifs([north_up(kind.as_archive(part)) for part in parts], kind)
    tables, errors = [], []
    for archive in archives:
        try:
            tables += _scores(archive, truth_of(archive), allow_incomplete, step, notes)
        except CubeError as error:
            errors.append(error)
    if not tables:
        raise errors[0]
    table = pd.concat(tables)
    table.attrs["notes"] = list(dict.fromkeys([*notes, *(f"In one part: {e}" for e in errors)]))
    return table


def _scores(
    archive: xr.Dataset,
    cube: xr.Dataset,
    allow_incomplete: bool,
    only: int | None,
    notes: list[str],
) -> list[pd.DataFrame]:
    """A table for each step of each entry that can be scored, or `only` one. Adds to `notes`."""
    kind, own_notes = require_kind(archive), doubts(archive, cube)
    issued, periods, tables = archive.indexes[kind.issued], archive.indexes[kind.period], []
    extents = np.broadcast_to(archive.coords.get(EXTENT, ""), len(issued))
    boxes = {extent: _within(archive, extent) for extent in set(extents)}
    scorers = {extent: SCORERS[kind](box, cube, allow_incomplete) for extent, box in boxes.items()}
    skipped: dict[tuple[type, str], list[str]] = defaultdict(list)
    for number in np.argsort(issued.values)[: issued.notna().sum()]:
        scorer = scorers[extents[number]]
        for step in range(len(periods)) if only is None else [only]:
            try:
                tables.append(scorer.scores(int(number), step, own_notes))
            except Unfit as reason:
                skipped[type(reason), str(reason)].append(
                    scorer.label(issued[number], periods[step])
                )
    refusals = []
    for (_, why), labels in skipped.items():
        which = list(dict.fromkeys(labels))
        more = " and others" if which[NAMED_STEPS:] else ""
        refusals.append(f"Not scored: {', '.join(which[-NAMED_STEPS:])}{more}, as {why}.")
    if not tables:
        early = any(cause is Pending for cause, _ in skipped)
        raise (NotYetError if early else CubeError)(" ".join(refusals[-3:]))
    notes += [*refusals, *own_notes]
    return tables


def _within(archive: xr.Dataset, extent: str) -> xr.Dataset:
    """An entry that was made for a box answers for that box alone."""
    if not extent:
        return archive
    west, south, east, north = map(float, extent.split())
    return archive.sel(x=slice(west, east), y=slice(north, south))


def _without_what_ifs(
    archives: list[xr.Dataset], kind: ResultKind
) -> tuple[list[xr.Dataset], list[str]]:
    """The real entries, and a note on the what-ifs. Those are scored only if there is no other."""
    real, left_out = [], set()
    for archive in archives:
        issued = archive.indexes[kind.issued]
        is_assumed = np.broadcast_to(archive.coords.get(WHAT_IF, 0), len(issued)) > 0
        left_out.update(issued[is_assumed])
        if not is_assumed.all():
            real.append(archive.isel({kind.issued: ~is_assumed}) if is_assumed.any() else archive)
    if not real:
        return archives, ["This is a WHAT-IF: it assumed a wind or barriers."]
    return real, [f"Left out: {len(left_out):,} what-if run(s)."] if left_out else []
