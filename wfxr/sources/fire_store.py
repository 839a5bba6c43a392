"""The training store: a Zarr group for each fire, laid out so that a window is quick to cut.

A fire's `stack` is (time, band, y, x) with one chunk a day. Chunks with covariates are left
uncompressed, so that they can be memory-mapped and only the window is touched. A fire's
`tables` hold its detections as rows. If all its maps are views of those, it needs no stack.
"""

import json
import mmap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from wfxr.cube.fire import Fires, LazyCube
from wfxr.cube.gridding import VIEWS
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import is_covariate
from wfxr.errors import InputError
from wfxr.io.paths import reading
from wfxr.io.staging import LocalPath, staged
from wfxr.scheduling import Progress
from wfxr.sources.stores import ZLIB

FORMAT_VERSION = 3
MARKER = "wfxr_fires_format"


def write_fires(
    fires: Sequence[LazyCube], path: LocalPath, *, overwrite: bool, progress: Progress | None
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


def _write_fire(fire: LazyCube, group: zarr.Group) -> None:
    fire_map = fire.sparse_views.get("active_fire") if fire.has_table else None
    unseen = None
    if fire_map and fire_map.zones is None and fire.variables.keys() == set(VIEWS):
        unseen = np.isnan(fire_map.background[:, 0])
    else:
        _write_stack(fire, group)
    for name, part in {"weather": fire.weather, "tables": fire.tables}.items():
        if part is not None and part.variables:
            path = f"{group.path}/{name}"
            part.drop_encoding().to_zarr(group.store, group=path, zarr_format=2, consolidated=False)
    facts = {
        "name": fire.name,
        "year": fire.year,
        "grid": asdict(fire.grid),
        "first_day": f"{fire.days[0]:%Y-%m-%d}",
        "bands": list(fire.variables.items()),
        "coverage": dict(fire.coverage),
        "lost": [f"{day:%Y-%m-%d}" for day in fire.lost],
        "attrs": dict(fire.attrs),
        "unseen": unseen,
    }
    group.attrs.update(json.loads(json.dumps(facts, default=lambda v: np.asarray(v).tolist())))


def _write_stack(fire: LazyCube, group: zarr.Group) -> None:
    names = list(fire.variables)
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
        maps = fire.day_maps(names, day)
        stack[day] = np.concatenate([maps[name] for name in names])


def _open_fire(group: zarr.Group, folder: Path) -> LazyCube:
    facts: dict = group.attrs.asdict()
    unseen, variables = facts.get("unseen"), dict(facts["bands"])
    stack: Any = None if unseen else zarr.open_array(folder / "stack", mode="r")
    length = len(unseen) if unseen else stack.shape[0]
    days = pd.date_range(facts["first_day"], periods=length, unit="ns")
    coverage = facts.get("coverage", {})
    if until := facts.get("observed_until"):  # format 1 lists the days that stop early
        coverage["observed_until"] = [until.get(f"{day:%Y-%m-%d}", 24) for day in days]
    common = facts["name"], facts["year"], Grid(**facts["grid"]), days
    coverage = {name: np.array(values, "float32") for name, values in coverage.items()}
    lost = [pd.Timestamp(day) for day in facts["lost"]]
    more: dict[str, Any] = {"coverage": coverage, "attrs": facts["attrs"], "lost": lost}
    for name in ("weather", "tables"):
        if (folder / name).is_dir():
            more[name] = xr.load_dataset(folder / name, engine="zarr", consolidated=False)
    if stack is None:
        return LazyCube.from_table(*common, np.array(unseen), **more)
    reader = _Reader(stack, folder / "stack", list(variables), bool(stack.compressors))
    return LazyCube(*common, variables, reader, **more)


@dataclass(frozen=True, eq=False)
class _Reader:
    stack: zarr.Array
    folder: Path
    bands: list[str]
    is_compressed: bool

    def __call__(
        self, names: Sequence[str], days: slice, rows: slice, cols: slice
    ) -> dict[str, np.ndarray]:
        bands = [self.bands.index(name) for name in names]
        with reading(self.folder):
            if self.is_compressed:
                maps = np.asarray(self.stack[days, :, rows, cols])
                return {name: maps[:, band] for name, band in zip(names, bands, strict=True)}
            shape = [span.stop - span.start for span in (days, rows, cols)]
            out = np.empty((len(names), *shape), "float32")
            for step, day in enumerate(range(days.start, days.stop)):
                # Mapped afresh each time, so that memory does not grow with the number of fires.
                with (self.folder / f"{day}.0.0.0").open("rb") as file:
                    chunk = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                window = np.frombuffer(chunk, "<f4").reshape(self.stack.shape[1:])[:, rows, cols]
                for place, band in enumerate(bands):
                    out[place, step] = window[band]
            return dict(zip(names, out, strict=True))
