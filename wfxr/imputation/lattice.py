"""Find the grid that the rows of monthly records lie on, and put them on it."""

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.space.grid import LONLAT, Grid
from wfxr.errors import InputError
from wfxr.imputation.monthly import ATTRS
from wfxr.io import columns

KEY = ["lon", "lat", "year", "month"]
MAX_VALUES = 5e8  # months x cells of the grid x columns; the challenge has 3.4e7


def gridded(table: pd.DataFrame) -> xr.Dataset:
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

    order = spread(np.arange(len(table)), -1, "int32")
    ds = xr.Dataset(coords={"time": time.as_unit("ns"), "row": order})
    for name, column in table.drop(columns=KEY).items():
        ds[name] = *spread(column, np.nan, "f8" if name in ATTRS else "f4"), ATTRS.get(name)
    grid = Grid(LONLAT, west - dx / 2, south + (height - 0.5) * dy, height, width, dx, dy)
    ds = grid.label(ds.assign_coords(in_region=(ds["row"] >= 0).any("time").astype("uint8")))
    x, y = _as_spelled(grid.x, cols, table["lon"]), _as_spelled(grid.y[::-1], rows, table["lat"])
    ds = ds.assign_coords(x=ds["x"].copy(data=x), y=ds["y"].copy(data=y[::-1]))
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
    commonest = pd.Series(gaps.round(6)).value_counts().index[:20]
    steps = [gaps[np.abs(gaps / gap - 1) < 0.03].mean() for gap in commonest]
    strays = {step: counts[off(values, step)].sum() / len(column) for step in steps}
    # The coarsest that fits; but one stray value far off must not shrink the rest to one cell.
    cells = {step: len(np.unique(((values - anchor) / step).round())) for step in steps}
    steps = [step for step in steps if cells[step] > max(cells.values()) / 2]
    fewest = min(strays[step] for step in steps)
    step = float(max(step for step in steps if strays[step] <= fewest + 0.1))
    expected = f"on the grid of the other rows, which has a step of {step:g}"
    columns.refuse(column, off(column.to_numpy(), step), expected)
    places = (column.to_numpy() - anchor) / step
    first = places.round().min()
    return (places.round() - first).astype(int), anchor + first * step, step


def _as_spelled(exact: np.ndarray, places: np.ndarray, column: pd.Series) -> np.ndarray:
    """The table's own coordinates, so that `sel` finds them, unless they are too rough."""
    spelled = exact.round(9)
    spelled[places] = column
    return spelled if np.allclose(np.diff(spelled), np.diff(exact), 0.009, 0) else exact.round(9)


def _refuse_twins(table: pd.DataFrame, places: np.ndarray) -> None:
    if (again := pd.Index(places).duplicated()).any():
        twins = table.index[places == places[again][0]]
        others = table.index[again].difference(twins, sort=False)
        also = f" Other repeats: {columns.name_rows(others)}." if len(others) else ""
        raise InputError(f"{columns.name_rows(twins)} are of the same cell and month.{also}")


def _refuse_absent(table: pd.DataFrame, ds: xr.Dataset) -> None:
    """An absent row could mean no fire or no record. The user must say which."""
    present = ds["row"] >= 0
    absent = np.argwhere(~present.values & (ds["in_region"].values == 1))
    if not len(absent):
        return
    for share, what in ((present.mean("time"), "cell"), (present.mean(["y", "x"]), "month")):
        strays = ds["row"].values[(present & (share <= share.max() / 4)).values]
        if 0 < len(strays) <= min(len(absent) / 3, len(table) / 20):
            rows = columns.name_rows(table.index[np.sort(strays)])
            doubt = "Is it off the grid, or mistyped?"
            raise InputError(f"{rows}: few other rows have this {what}. {doubt}")
    step, row, col = absent[0]
    raise InputError(
        f"there is no row for lon {ds['x'].values[col]:g}, lat {ds['y'].values[row]:g} in "
        f"{ds.indexes['time'][step]:%Y-%m} ({len(absent):,} are absent). Give each cell a row in "
        "each month: with 0 where nothing burned, and empty where it is not known."
    )
