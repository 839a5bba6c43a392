"""The training store: a Zarr group for each fire, laid out so that a window is quick to cut.

A fire's `stack` is (time, band, y, x) with one chunk a day. Chunks with covariates are left
uncompressed, so that they can be memory-mapped and only the window is touched.
"""

from __future__ import annotations

import json
import mmap
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from wfxr.cube.fire import Fire, Fires
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import is_covariate
from wfxr.errors import InputError
from wfxr.scheduling import Progress
from wfxr.sources.paths import reading
from wfxr.sources.stores import ZLIB
from wfxr.staging import staged

FORMAT_VERSION = 2
MARKER = "wfxr_fires_format"


def write_fires(
    fires: Sequence[Fire],
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    progress: Progress | None,
) -> None:
    with staged(path, overwrite=overwrite) as draft:
        root = zarr.create_group(draft, zarr_format=2)
        for number, fire in enumerate(fires):
            _write_fire(fire, root.create_group(str(number)))
            if progress:
                progress(number + 1, len(fires))
        root.attrs[MARKER] = FORMAT_VERSION


def is_fire_store(path: Path) -> bool:
    return (path / ".zattrs").is_file() and MARKER in (path / ".zattrs").read_text()


def open_fire_store(path: Path) -> Fires:
    with reading(path):
        root = zarr.open_group(path, mode="r", zarr_format=2)
        if root.attrs[MARKER] not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"its format, {root.attrs[MARKER]}, needs a newer wfxr.")
        groups = sorted(root.groups(), key=lambda member: int(member[0]))
        return Fires([_open_fire(group, path.absolute() / name) for name, group in groups])


def _write_fire(fire: Fire, group: zarr.Group) -> None:
    names = list(fire.variables)
    rows, cols = (slice(0, size) for size in fire.grid.shape)
    stack = group.create_array(
        "stack",
        shape=(len(fire.days), len(names), *fire.grid.shape),
        chunks=(1, len(names), *fire.grid.shape),
        dtype="<f4",
        fill_value=np.nan,
        compressors=None if any(map(is_covariate, names)) else ZLIB,
        attributes={"_ARRAY_DIMENSIONS": ["time", "band", "y", "x"]},
        config={"write_empty_chunks": True},
    )
    for day in range(len(fire.days)):
        maps = fire.read(names, slice(day, day + 1), rows, cols)
        stack[day] = np.concatenate([maps[name] for name in names])
    if fire.weather is not None:
        fire.weather.to_zarr(
            group.store, group=f"{group.path}/weather", zarr_format=2, consolidated=False
        )
    facts = {
        "name": fire.name,
        "year": fire.year,
        "grid": asdict(fire.grid),
        "first_day": f"{fire.days[0]:%Y-%m-%d}",
        "bands": list(fire.variables.items()),
        "coverage": dict(fire.coverage),
        "lost": [f"{day:%Y-%m-%d}" for day in fire.lost],
        "attrs": dict(fire.attrs),
    }
    group.attrs.update(json.loads(json.dumps(facts, default=lambda v: np.asarray(v).tolist())))


def _open_fire(group: zarr.Group, folder: Path) -> Fire:
    facts: dict = group.attrs.asdict()
    stack, variables = zarr.open_array(folder / "stack", mode="r"), dict(facts["bands"])
    days = pd.date_range(facts["first_day"], periods=stack.shape[0], unit="ns")
    coverage = facts.get("coverage", {})
    if until := facts.get("observed_until"):  # format 1 lists the days that stop early
        coverage["observed_until"] = [until.get(f"{day:%Y-%m-%d}", 24) for day in days]
    weather = folder / "weather"
    return Fire(
        facts["name"],
        facts["year"],
        Grid(**facts["grid"]),
        days,
        variables,
        _Reader(stack, folder / "stack", list(variables), not stack.compressors),
        {name: np.array(values, "float32") for name, values in coverage.items()},
        facts["attrs"],
        [pd.Timestamp(day) for day in facts["lost"]],
        xr.load_dataset(weather, engine="zarr", consolidated=False) if weather.is_dir() else None,
    )


@dataclass(frozen=True, eq=False)
class _Reader:
    stack: zarr.Array
    folder: Path
    bands: list[str]
    mappable: bool

    def __call__(
        self, names: Sequence[str], days: slice, rows: slice, cols: slice
    ) -> dict[str, np.ndarray]:
        bands = [self.bands.index(name) for name in names]
        with reading(self.folder):
            if not self.mappable:
                maps = np.asarray(self.stack[days, :, rows, cols])
                return {name: maps[:, band] for name, band in zip(names, bands, strict=True)}
            shape = (
                len(names),
                days.stop - days.start,
                rows.stop - rows.start,
                cols.stop - cols.start,
            )
            out = np.empty(shape, "float32")
            for step, day in enumerate(range(days.start, days.stop)):
                # Mapped afresh each time, so that memory does not grow with the number of fires.
                with (self.folder / f"{day}.0.0.0").open("rb") as file:
                    chunk = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                window = np.frombuffer(chunk, "<f4").reshape(self.stack.shape[1:])[:, rows, cols]
                for place, band in enumerate(bands):
                    out[place, step] = window[band]
            return dict(zip(names, out, strict=True))
