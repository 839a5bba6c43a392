"""Monthly fire records, as in the EVA 2021 challenge: a row for each cell and month."""

import bz2
import calendar
import gzip
import io
import lzma
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.grid import LONLAT, Grid
from wfxr.cube.monthly import ATTRS, RESERVED, VARIABLES
from wfxr.errors import InputError, needing
from wfxr.io import tables
from wfxr.io.sources import Source, public_name, read_bytes, read_limited, reading, suffix_of
from wfxr.staging import staged

KEY = ["lon", "lat", "year", "month"]
REQUIRED = (*KEY, *VARIABLES)
R_SUFFIXES = (".rdata", ".rda", ".rds")
R_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
MAX_VALUES = 5e8  # months x cells of the grid x columns; the challenge has 3.4e7
MONTHS = {
    name.lower(): str(number)
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": "9"}


def open_records(
    source: Source | Sequence[Source], *, covariates: Sequence[str] | None = None
) -> xr.Dataset:
    """Put a table of monthly fire counts and burnt areas on its grid.

    Args:
        source: CSV, xlsx or RData, with the columns `CNT`, `BA`, `lon`, `lat`, `year` and `month`.
            Several files are joined.
        covariates: The other columns to read. By default, all that hold numbers.

    Returns:
        `cnt`, `ba` and the covariates over `(time, y, x)`, NaN where missing. The coordinate
        `in_region` is 0 for cells that the table lacks, and `row` is a value's place in the table.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    parts = [_read(one, covariates) for one in sources]
    names = [public_name(one) for one in sources]
    if len(parts) > 1:
        if odd := set().union(*parts) - set(parts[0]).intersection(*parts):
            raise InputError(f"Only some of the tables have the column {', '.join(sorted(odd))}.")
        parts = [
            part.set_axis(part.index.astype(str) + f" of {Path(name).name}")
            for part, name in zip(parts, names, strict=True)
        ]
    try:
        return _gridded(pd.concat(parts)).assign_attrs(source=", ".join(names))
    except InputError as error:
        raise InputError(f"{', '.join(names)}: {error}") from None


def has_header(source: Source) -> bool:
    """Whether a table has the columns of counts and burnt areas, whatever else is wrong with it."""
    with reading(source):
        return not tables.read(read_bytes(source), suffix_of(source), VARIABLES, ()).columns.empty


def write_matrices(
    matrices: dict[str, np.ndarray], path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write named matrices as RData."""
    with needing("rdata"):
        import rdata
    with staged(path, overwrite=overwrite) as draft:
        rdata.write_rda(draft, matrices)


def _read(source: Source, covariates: Sequence[str] | None) -> pd.DataFrame:
    with reading(source):
        content, suffix = read_bytes(source), suffix_of(source)
        if suffix in R_SUFFIXES:
            table = tables.from_records(_data_frame(content, suffix), REQUIRED)
        else:
            table = tables.read(content, suffix, REQUIRED)
        if table.empty:
            raise InputError("the table has no rows.")
        return _typed(table, covariates)


def _data_frame(content: bytes, suffix: str) -> pd.DataFrame:
    with needing("rdata"):
        import rdata
    for magic, packing in R_PACKINGS.items():  # here, since rdata would unpack without a limit
        if content.startswith(magic):
            content = read_limited(packing.open(io.BytesIO(content)))
    try:
        with warnings.catch_warnings(action="ignore"):  # of objects that we have no use for
            found = rdata.conversion.convert(rdata.parser.parse_data(content, extension=suffix))
    except (NotImplementedError, AssertionError, LookupError):
        raise InputError("it is not an R data file, or it is damaged.") from None
    frames = {
        name: frame
        for name, frame in (found if isinstance(found, dict) else {"": found}).items()
        if isinstance(frame, pd.DataFrame) and "cnt" in map(tables.column_name, frame)
    }
    if len(frames) != 1 and "data_train_DF" not in frames:
        raise InputError(f"expected one data frame with a column CNT, but found {len(frames)}.")
    return frames.get("data_train_DF", next(iter(frames.values())))


def _typed(table: pd.DataFrame, covariates: Sequence[str] | None) -> pd.DataFrame:
    month = table["month"].str.strip(" .").str.lower().replace(MONTHS)
    typed = {
        "lon": tables.numbers(table["lon"], -180, 360),
        "lat": tables.numbers(table["lat"], -90, 90),
        "year": tables.numbers(table["year"], 1800, 2200),
        "month": tables.numbers(month, 1, 12),
    }
    for name in VARIABLES:
        given = table[name].dropna()
        given = given[~given.str.strip().str.lower().isin(["", "na", "nan", "n/a", "null"])]
        typed[name] = tables.numbers(given, 0).reindex(table.index)
    for name in ("year", "month", "cnt"):
        tables.refuse(table[name], typed[name] % 1 > 0, "a whole number")
    if covariates is None:
        covariates = [name for name in table if name not in REQUIRED and _is_covariate(table[name])]
    for name in map(tables.column_name, covariates):
        if name not in table or name in REQUIRED:
            raise InputError(f"there is no covariate {name}.")
        if name in RESERVED or "/" in name:
            raise InputError(f"a covariate cannot be called {name}. Rename or remove the column.")
        typed[name] = tables.numbers(table[name])
    return pd.DataFrame(typed)


def _is_covariate(column: pd.Series) -> bool:
    """Not text, and not the row numbers that R and pandas write under no name."""
    numeric = column.dropna().head(1000).str.fullmatch(r"\s*[-+\u2212]?[\d.,' ]+([eE][-+]?\d+)?\s*")
    return column.name not in ("", "nan", "unnamed:_0") and numeric.mean() > 0.5


def _gridded(table: pd.DataFrame) -> xr.Dataset:
    (cols, west, dx), (rows, south, dy) = _lattice(table["lon"]), _lattice(table["lat"])
    dx, dy = dx or dy or 0.5, dy or dx or 0.5
    height, width = int(rows.max()) + 1, int(cols.max()) + 1
    steps, time = pd.factorize(pd.to_datetime(table[["year", "month"]].assign(day=1)), sort=True)
    shape = len(time), height, width
    if np.prod(shape, dtype=float) * len(table.columns) > MAX_VALUES:
        raise InputError(
            f"{len(time)} months of {height} x {width} cells of {dx:g} degrees are past the limit "
            f"of {MAX_VALUES:,.0f} values. Look for a stray row, or split the table by area."
        )
    places = np.ravel_multi_index((steps, height - 1 - rows, cols), shape)
    _refuse_twins(table, places)

    def spread(values: object, empty: float, dtype: str) -> tuple:
        grid = np.full(shape, empty, dtype)
        grid.flat[places] = values
        return ("time", "y", "x"), grid

    ds = xr.Dataset(
        {
            name: (*spread(column, np.nan, "f8" if name in ATTRS else "f4"), ATTRS.get(name))
            for name, column in table.drop(columns=KEY).items()
        },
        {"time": time.as_unit("ns"), "row": spread(np.arange(len(table)), -1, "int32")},
    )
    grid = Grid(LONLAT, west - dx / 2, south + (height - 0.5) * dy, height, width, dx, dy)
    ds = grid.label(ds.assign_coords(in_region=(ds["row"] >= 0).any("time").astype("uint8")))
    # The table's own spelling of each coordinate, so that `sel` finds it.
    x, y = grid.x.round(9), grid.y.round(9)
    for exact, places, column in ((x, cols, table["lon"]), (y[::-1], rows, table["lat"])):
        close = np.abs(exact[places] - column) < min(dx, dy) / 250
        exact[places[close]] = column[close]
    ds = ds.assign_coords(x=ds["x"].copy(data=x), y=ds["y"].copy(data=y))
    _refuse_absent(table, ds)
    return ds


def _lattice(column: pd.Series) -> tuple[np.ndarray, float, float]:
    """Each value's place on the lattice that most rows lie on; its start; and its step."""
    counts = column.round(6).value_counts().sort_index()
    values, anchor = counts.index.to_numpy(), counts.idxmax()
    if len(values) == 1:
        return np.zeros(len(column), int), anchor, 0.0

    def off(points: np.ndarray, step: float) -> np.ndarray:
        return np.abs(((points - anchor) / step + 0.5) % 1 - 0.5) > 0.03

    gaps = np.append(np.diff(values), values[2:] - values[:-2])
    # Averaged, since rounding makes a twelfth 0.083 here and 0.084 there.
    steps = [
        gaps[np.abs(gaps / gap - 1) < 0.03].mean()
        for gap in pd.Series(gaps.round(6)).value_counts().index[:20]
    ]
    strays = {step: counts[off(values, step)].sum() / len(column) for step in steps}
    # The coarsest that fits; but one stray value far off must not shrink the rest to one cell.
    cells = {step: len(np.unique(((values - anchor) / step).round())) for step in steps}
    steps = [step for step in steps if cells[step] > max(cells.values()) / 2]
    step = float(
        max(step for step in steps if strays[step] <= min(map(strays.__getitem__, steps)) + 0.1)
    )
    expected = f"on the grid of the other rows, which has a step of {step:g}"
    tables.refuse(column, off(column.to_numpy(), step), expected)
    places = (column.to_numpy() - anchor) / step
    first = places.round().min()
    return (places.round() - first).astype(int), anchor + first * step, step


def _refuse_twins(table: pd.DataFrame, places: np.ndarray) -> None:
    if (again := pd.Index(places).duplicated()).any():
        twins = table.index[places == places[again][0]]
        others = table.index[again].difference(twins, sort=False)
        also = f" Other repeats: {tables.name_rows(others)}." * (len(others) > 0)
        raise InputError(f"{tables.name_rows(twins)} are of the same cell and month.{also}")


def _refuse_absent(table: pd.DataFrame, ds: xr.Dataset) -> None:
    """An absent row could mean no fire or no record. The user must say which."""
    present = ds["row"] >= 0
    absent = np.argwhere(~present.values & (ds["in_region"].values == 1))
    if not len(absent):
        return
    for share, what in ((present.mean("time"), "cell"), (present.mean(["y", "x"]), "month")):
        strays = ds["row"].values[(present & (share <= share.max() / 4)).values]
        if 0 < len(strays) <= min(len(absent) / 3, len(table) / 20):
            rows = tables.name_rows(table.index[np.sort(strays)])
            raise InputError(
                f"{rows}: few other rows have this {what}. Is it off the grid, or mistyped?"
            )
    step, row, col = absent[0]
    raise InputError(
        f"there is no row for lon {ds['x'].values[col]:g}, lat {ds['y'].values[row]:g} in "
        f"{ds.indexes['time'][step]:%Y-%m} ({len(absent):,} are absent). Give each cell a row in "
        "each month: with 0 where nothing burned, and empty where it is not known."
    )
