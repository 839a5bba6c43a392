"""WildfireSpreadTS (WSTS): a folder of daily GeoTIFFs, or the authors' HDF5 copy of one."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import h5py
import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from cachetools import LRUCache, cached
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from wfxr.cube.clock import list_days, parse_day
from wfxr.cube.fire import Fires, LazyCube
from wfxr.cube.schema import MAX_DAYS, as_observed
from wfxr.cube.space.grid import LONLAT, PIXEL, Grid, transformer
from wfxr.cube.variables import OBSERVATIONS, WSTS_COVARIATES
from wfxr.errors import CubeError, InputError
from wfxr.io.paths import reading
from wfxr.io.staging import LocalPath, staged

FIRE_ATTRS = {name: OBSERVATIONS[name] for name in ("active_fire", "detection_time")}
VARIABLES = {**FIRE_ATTRS, **WSTS_COVARIATES}
BANDS = 23
BAND_OF = dict.fromkeys(FIRE_ATTRS, BANDS - 1) | {name: n for n, name in enumerate(WSTS_COVARIATES)}
DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.tiff?", re.IGNORECASE)
KEPT_BYTES = 2**30  # of decoded images, in each process that cuts windows: about ten fires
SMALL_IMAGE_PIXELS = 2**18  # up to which a window costs about what its image does, which is kept
HDF5 = (".hdf5", ".h5")


def open_wsts(path: LocalPath) -> Any:
    """Open WildfireSpreadTS.

    As in the benchmark, a pixel without a detection counts as seen. Only absent days are unseen.

    Args:
        path: One fire's folder of GeoTIFFs or its HDF5 copy; or a root or a year's folder.

    Returns:
        A lazy cube of one fire, or `Fires` of many.

    Examples:
        >>> wfxr.write_wsts(wfxr.simulate(days=2, size=32), "wsts/2021/fire_1")
        >>> wfxr.open_wsts("wsts/2021/fire_1").sizes["time"], len(wfxr.open_wsts("wsts"))
        (2, 1)
    """
    path = Path(path)
    if path.is_dir() and not is_fire(path) and (fires := open_root(path)):
        return fires
    return open_fire(path).cube()


def is_fire(path: Path) -> bool:
    if path.is_dir():
        return any(DAY_FILE.fullmatch(entry.name) for entry in path.iterdir())
    return path.suffix.lower() in HDF5


def fires_below(root: Path) -> Iterator[Path]:
    """The fires one or two levels below a folder. An HDF5 copy beside its folder is left out."""
    paths = sorted(p for pattern in ("[!.]*", "[!.]*/[!.]*") for p in root.glob(pattern))
    return (p for p in paths if is_fire(p) and (p.is_dir() or not p.with_suffix("").is_dir()))


def open_root(root: Path) -> Fires:
    return Fires(map(open_fire, fires_below(root)))


def open_fire(path: Path) -> LazyCube:
    if not path.exists():
        _refuse(path, "no such file or folder.")
    images, grid, days, attrs = _open_folder(path) if path.is_dir() else _open_hdf5(path)
    if (days[-1] - days[0]).days > MAX_DAYS:
        _refuse(path, f"its days run from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}.")
    every_day = pd.date_range(days[0], days[-1], unit="ns")
    notes = attrs.pop("notes", [])
    if len(absent := every_day.difference(days)):
        notes.append(f"Unseen, as there is no image: {list_days(absent)}.")
    folder = path.absolute().parent.name  # a fire may start in the December before its year
    year = int(folder if re.fullmatch(r"\d{4}", folder) else attrs.pop("year", days[-1].year))
    attrs |= {"source": str(path)} | ({"notes": "\n".join(notes)} if notes else {})
    reader = _Reader(images, days.get_indexer(every_day))
    return LazyCube(path.absolute().stem, year, grid, every_day, VARIABLES, reader, attrs=attrs)


def write_wsts(ds: xr.Dataset, folder: LocalPath) -> None:
    """Write a cube in WSTS's layout: one GeoTIFF for each day that was seen.

    Args:
        ds: A cube with all WSTS's covariates. WSTS marks fire by its time, so fire that has no
            `detection_time` is written at 23:59, by when it had been seen.
        folder: A new folder, such as `2021/fire_1`.

    Examples:
        >>> wfxr.write_wsts(wfxr.simulate(days=2, size=32), "2021/fire_1")
    """
    cube = as_observed(ds)
    if missing := [name for name in WSTS_COVARIATES if name not in cube]:
        raise CubeError(f"WSTS's layout needs {', '.join(missing)}.")
    grid = Grid.of(cube)
    profile = {"count": BANDS, "dtype": "float32", "compress": "lzw", "tiled": True}
    profile |= {"height": grid.height, "width": grid.width, "transform": grid.transform}
    with staged(folder, overwrite=False) as draft:
        draft.mkdir()
        for day in pd.DatetimeIndex(cube["time"].values):
            image = cube.sel(time=day).compute()
            if image.active_fire.isnull().all():
                continue
            if image.active_fire.isnull().any():
                raise CubeError(f"{day:%Y-%m-%d} is partly unseen, which WSTS cannot record.")
            hours = np.nan_to_num(image.get("detection_time", np.nan), nan=24)
            minutes = (hours * 60).round().clip(1, 24 * 60 - 1)  # 0 would read as no fire
            hhmm = np.where(image.active_fire == 1, minutes + minutes // 60 * 40, np.nan)
            bands = [*(image[name].values for name in WSTS_COVARIATES), hhmm]
            with rasterio.open(draft / f"{day:%Y-%m-%d}.tif", "w", crs=grid.crs, **profile) as tif:
                tif.write(np.stack(bands, dtype="float32"))
                tif.descriptions = (*WSTS_COVARIATES, "active fire")
                tif.update_tags(**{key: cube.attrs[key] for key in {"simulated"} & {*cube.attrs}})


class _Stack(NamedTuple):
    """One fire's daily images. Each kind gives its last band in hours, as NaN or 0 for no fire."""

    images: _GeoTiffs | _Hdf5
    grid: Grid
    days: pd.DatetimeIndex
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Reader:
    images: _GeoTiffs | _Hdf5
    image_of_day: np.ndarray  # -1 where a day is absent

    def __call__(
        self, names: Sequence[str], days: slice, rows: slice, cols: slice
    ) -> dict[str, np.ndarray]:
        shape = days.stop - days.start, len(names), rows.stop - rows.start, cols.stop - cols.start
        out = np.full(shape, np.nan, "float32")
        bands = sorted({BAND_OF[name] for name in names})
        for day, image in zip(out, self.image_of_day[days], strict=True):
            if image < 0:
                continue
            values = self.images.read(image, bands, rows, cols)
            for band, name in zip(day, names, strict=True):
                raw = values[bands.index(BAND_OF[name])]
                if name in FIRE_ATTRS:
                    raw = raw > 0 if name == "active_fire" else np.where(raw > 0, raw, np.nan)
                band[...] = raw
        return dict(zip(names, out.swapaxes(0, 1), strict=True))


@dataclass(frozen=True)
class _GeoTiffs:
    paths: tuple[Path, ...]
    modified: float  # so that Dask tells a changed file from the one it has seen
    shape: tuple[int, int]

    def read(self, image: int, bands: list[int], rows: slice, cols: slice) -> np.ndarray:
        path, window = self.paths[image], ((rows.start, rows.stop), (cols.start, cols.stop))
        is_part = (rows.stop - rows.start, cols.stop - cols.start) != self.shape
        if is_part and self.shape[0] * self.shape[1] <= SMALL_IMAGE_PIXELS:
            values = _decoded(path, self.modified)[bands, rows, cols]
        else:
            values = _read_tiff(path, [band + 1 for band in bands], window)
        # WSTS gives HHMM, and NaN for no fire. WSTS+ gives hours, and 0 for no fire.
        values = values.astype("float32", copy=False)
        fire = values[-1]
        if bands[-1] == BANDS - 1 and ((fire > 24).any() or not (fire == 0).any()):
            values[-1] = np.where(fire > 0, fire // 100 + fire % 100 / 60, np.nan)
        return values


@cached(LRUCache(KEPT_BYTES, lambda values: values.nbytes), lock=threading.Lock())
def _decoded(path: Path, modified: float) -> np.ndarray:
    return _read_tiff(path, None, None)


def _read_tiff(path: Path, bands: list[int] | None, window: tuple | None) -> np.ndarray:
    with _open_tiff(path) as tif:
        try:
            values = tif.read(bands, window=window)
        except RasterioIOError:
            _refuse(path, "the file is cut off or damaged.")
        if tif.nodata is None:
            return values
        return np.where(values == tif.nodata, np.float32("nan"), values)


@dataclass(frozen=True)
class _Hdf5:
    path: Path
    modified: float

    def read(self, image: int, bands: list[int], rows: slice, cols: slice) -> np.ndarray:
        with reading(self.path), h5py.File(self.path) as file:
            return file["data"][image, bands, rows, cols]


def _open_folder(folder: Path) -> _Stack:
    paths = sorted(p.absolute() for p in folder.iterdir() if DAY_FILE.fullmatch(p.name))
    if not paths:
        _refuse(folder, "it holds no GeoTIFF named like 2021-09-07.tif.")
    grids, tags = [], {}
    for path in paths:
        with _open_tiff(path) as tif:
            if tif.count != BANDS:
                _refuse(path, f"it has {tif.count} bands, where WSTS has {BANDS}.")
            placed = Grid.from_transform(tif.crs and tif.crs.to_wkt(), tif.transform, *tif.shape)
            grids.append(placed if tif.crs else Grid(None, 0, 0, *tif.shape))
            tags = tif.tags()
        if grids[-1] != grids[0]:
            _refuse(path, f"its grid (size, position or CRS) differs from {paths[0].name}'s.")
    with reading(folder):
        days = pd.DatetimeIndex([parse_day(path.stem) for path in paths])
    if not days.is_unique:
        _refuse(folder, f"it has two images of {list_days(days[days.duplicated()])}.")
    attrs = {"simulated": tags["simulated"]} if "simulated" in tags else {}
    modified = max(path.stat().st_mtime for path in paths)
    return _Stack(_GeoTiffs(tuple(paths), modified, grids[0].shape), grids[0], days, attrs)


def _open_hdf5(path: Path) -> _Stack:
    with reading(path), h5py.File(path) as file:
        data = file.get("data")
        if not isinstance(data, h5py.Dataset) or data.ndim != 4 or data.shape[1] != BANDS:
            raise InputError(f"expected a dataset 'data' of shape (day, {BANDS}, y, x).")
        dates = np.asarray(data.attrs.get("img_dates", [])).astype(str)
        days = pd.DatetimeIndex([parse_day(date) for date in dates.tolist()])
        if len(days) != len(data) or not (days.is_unique and days.is_monotonic_increasing):
            raise InputError(f"img_dates does not list the {len(data)} images' dates in order.")
        (height, width), stored = data.shape[2:], dict(data.attrs)
    grid, attrs = Grid(None, 0, 0, height, width), {"year": stored.get("year", days[-1].year)}
    if np.isfinite(centre := np.asarray(stored.get("lnglat", [np.nan]), float)).all():
        x, y = transformer(LONLAT, "EPSG:32610").transform(*centre)
        west, north = round(x / PIXEL - width / 2) * PIXEL, round(y / PIXEL + height / 2) * PIXEL
        grid = Grid("EPSG:32610", west, north, height, width)
        attrs["notes"] = ["The position is inferred from the file's centre point, in EPSG:32610."]
    return _Stack(_Hdf5(path.absolute(), path.stat().st_mtime), grid, days, attrs)


def _open_tiff(path: Path) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            return rasterio.open(path)
    except RasterioIOError:
        _refuse(path, "the file is empty, cut off or not a GeoTIFF.")


def _refuse(path: Path, cause: str) -> NoReturn:
    raise InputError(f"{path}: {cause}") from None
