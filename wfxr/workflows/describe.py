"""What a file holds, which of its days look incomplete, and which model fits it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from wfxr.cube.clock import list_days
from wfxr.cube.gaps import incomplete_days
from wfxr.cube.results import OF_DETECTIONS, OUTLOOK, WHAT_IF, kind_of, require_kind
from wfxr.cube.schema import notes_of, without_margin
from wfxr.cube.space.grid import Grid, north_up, place_name
from wfxr.cube.space.projection import inside
from wfxr.cube.sparse import sparse_source
from wfxr.cube.variables import covariates_of
from wfxr.errors import InputError, WfxrError
from wfxr.fires.ranking import clusters_of
from wfxr.imputation import r_files
from wfxr.imputation import tables as records
from wfxr.imputation.monthly import VARIABLES
from wfxr.inference.forecasting import forecast
from wfxr.inference.reconstruction import reconstruct
from wfxr.io.paths import Source, is_zarr, reading, suffix_of
from wfxr.products.parts import parts_of
from wfxr.products.reading import open_forecast, open_product, store_in
from wfxr.sources.collections import firms_files_in, is_gridded, open_fires
from wfxr.sources.detections.cubes import cube_of
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.selection import Selection
from wfxr.sources.inputs import Inputs
from wfxr.workflows import summary
from wfxr.workflows.loading import load_model

ENTRIES = {  # what an archive's flags say of its entries
    "hindcast": "hindcasts",
    WHAT_IF: "what-ifs",
    OF_DETECTIONS: "of the old kind, of detections",
}
UNSEEN_SHARE = 0.05  # of a day's pixels, from which it counts as incomplete
RECENT_DAYS = 10  # that are listed one by one
BRIEFING = ("briefing.html", "briefing.json", "outlook.gpkg", "outlook.json")
BUNDLED = ("default", "two-stage")


def describe(inputs: Inputs, models: Sequence[str] = ()) -> list[str]:
    """The lines that `wfxr info` prints. The first source decides what the others are taken for."""
    first = inputs.sources[0]
    suffix, path = suffix_of(first), Path(first)
    if suffix == ".safetensors":
        return [repr(load_model(source)) for source in inputs.sources]
    if suffix in (".tif", ".tiff"):
        caution = "A GeoTIFF does not tell fires from static heat."
        return [*_forecasts(open_forecast(first)), caution]
    if store := store_in(path.parent if path.name in BRIEFING else path):
        return _forecasts(open_forecast(store))
    parts = list(parts_of(first)) if path.is_dir() else []  # an archive of regions has no root
    if parts or is_zarr(first):
        with reading(first):
            ds = open_product(parts[0] if parts else first)
        if kind_of(ds):
            return _forecasts(open_forecast(first))
        if "active_fire" not in ds and "cnt" in ds:
            return _records(ds)
    if is_gridded(first):
        if len(fires := open_fires(inputs.sources)) > 1:
            return [repr(fires), "For `wfxr train` and `wfxr evaluate`. Name one fire for more."]
        cube = inputs.open()
        return [*_cube(cube, _burning_pixels(cube)), *_models(cube, models)]
    if path.is_dir() and any(file.stem.lower() == "pre" for file in path.rglob("*.*")):
        from wfxr.synthesis import open_scenes

        return [repr(open_scenes(path)), "For `wfxr synthesize`."]
    if suffix not in r_files.SUFFIXES:
        try:
            return list(_detections(inputs, models))
        except InputError:
            if not _is_records(first):
                raise
    return _records(records.open_records(inputs.sources))


def _is_records(source: Source) -> bool:
    with suppress(InputError):
        return records.has_header(source)
    return False


def _detections(inputs: Inputs, models: Sequence[str]) -> Iterator[str]:
    sources = [file for source in inputs.sources for file in firms_files_in(source)]
    files = [FirmsFile.read(source, inputs.date_format) for source in sources]
    found = Selection.of(files, date=inputs.date, lost_days=inputs.lost_days)
    table = found.rows
    if inputs.bbox:
        table = table[inside(inputs.bbox, table["lon"].to_numpy(), table["lat"].to_numpy())]
    by_satellite = table["satellite"].astype(str).value_counts()
    satellites = [f"{name or 'unnamed'} {count:,}" for name, count in by_satellite.items()]
    yield f"FIRMS detections: {len(table):,} usable, by satellite {', '.join(satellites[:8])}."
    counts = table["time"].dt.normalize().value_counts().reindex(found.days, fill_value=0)
    try:
        cube = cube_of(found, inputs.bbox, inputs.crs)
    except InputError as error:
        yield from [_span(found.days), *found.notes, f"It cannot be forecast as it is: {error}"]
        return
    maps = sparse_source(cube.active_fire.data)
    assert maps is not None
    days = pd.DataFrame({"detections": counts, "unseen": np.isnan(maps.background).all(axis=1)})
    yield from [*_cube(cube, days), *_models(cube, models)]


def _burning_pixels(cube: xr.Dataset) -> pd.DataFrame:
    """The table that `_cube` takes, for the last days alone, since their pixels must be read."""
    fire = cube.active_fire.isel(time=slice(-3 * RECENT_DAYS, None))
    maps = xr.Dataset({"pixels burning": fire == 1, "unseen": fire.isnull()})
    maps = maps.reset_coords(drop=True)
    days = maps.sum([dim for dim in fire.dims if dim != "time"]).compute().to_dataframe()
    return days.assign(unseen=days["unseen"] / fire[0].size)


def _cube(cube: xr.Dataset, days: pd.DataFrame) -> Iterator[str]:
    """Lines on a cube. The first column of `days` counts fire, and `unseen` is a share."""
    if "simulated" in cube.attrs:
        yield "This fire is SIMULATED."
    yield from [_span(cube.indexes["time"]), _place(Grid.of(without_margin(north_up(cube))))]
    yield f"Covariates: {', '.join(covariates_of(cube)) or 'none'}."
    counts, unseen = days.iloc[-RECENT_DAYS:, 0], days["unseen"].astype(float)
    gaps = {day: f"{share:.0%} not seen" for day, share in unseen[unseen >= UNSEEN_SHARE].items()}
    gaps = dict(sorted((gaps | incomplete_days(cube)).items()))
    yield f"The last days, with their {counts.name}:"
    for day, count in counts.items():
        flag = f"  INCOMPLETE: {gaps[day]}" if day in gaps else ""
        yield f"  {day:%Y-%m-%d} {count:8,}{flag}"
    if earlier := [day for day in gaps if day < counts.index[0]]:
        yield f"Earlier days that look incomplete: {list_days(pd.DatetimeIndex(earlier), 12)}."
    if not gaps:
        yield "No day looks incomplete."
    yield from notes_of(cube)


def _models(cube: xr.Dataset, names: Sequence[str]) -> Iterator[str]:
    yield "Models:"
    for name in (*BUNDLED, *names):
        model, lazy = load_model([name]), cube if cube.active_fire.chunks else cube.chunk()
        try:
            forecast(lazy, model) if model.forecaster else reconstruct(lazy, model, last_days=1)
            advice = " Use this one unless you have trained your own." if name == "default" else ""
            yield f"  {model.name}: fits.{advice}"
        except WfxrError as error:
            yield f"  {model.name}: does not fit. {error}"


def _forecasts(ds: xr.Dataset) -> list[str]:
    ds, kind = north_up(ds), require_kind(ds)
    if kind.issued in ds.dims:
        days = ds.indexes[kind.issued].dropna().normalize().unique().sort_values()
        lines = [f"An archive of {kind.name}s.", _span(days), _place(Grid.of(ds))]
        made = pd.Series(ds.coords.get("model_sha256", "")).str[:12].value_counts()
        lines.append(f"Models by hash: {', '.join(f'{key} ({n})' for key, n in made.items())}.")
        for flag, what in ENTRIES.items():
            if count := int(np.sum(ds.coords.get(flag, 0))):
                lines.append(f"{count:,} of them are {what}.")
        if len(absent := pd.date_range(days[0], days[-1]).difference(days)):
            lines.append(f"None was made from {list_days(absent)}.")
        return lines + notes_of(ds)
    if kind is OUTLOOK:
        issued = f"An outlook from {ds.attrs.get('valid_from')} to {ds.attrs.get('valid_until')}."
        return summary.framed(ds, [issued, _place(Grid.of(ds)), *notes_of(ds)])
    days = [clusters_of(day, ds.get("static_source")) for day in ds.fire_probability]
    return summary.framed(ds, summary.of_forecast(ds, days))


def _records(ds: xr.Dataset) -> list[str]:
    months, region = ds.indexes["time"], ds["in_region"] == 1
    missing = [f"{int((ds[name].isnull() & region).sum()):,} of {name}" for name in VARIABLES]
    others = [str(name) for name in ds.data_vars if name not in VARIABLES]
    return [
        f"Monthly records: {int(region.sum()):,} cells, {len(months)} months from "
        f"{months[0]:%Y-%m} to {months[-1]:%Y-%m}.",
        _place(Grid.of(ds)),
        f"Missing: {' and '.join(missing)}.",
        f"Other variables: {', '.join(others) or 'none'}.",
        f"Imputed by {ds.attrs.get('model')}." if "cnt_cdf" in ds else "For `wfxr impute`.",
    ]


def _span(days: pd.DatetimeIndex) -> str:
    return f"Days: {len(days):,}, from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d} (UTC)."


def _place(grid: Grid) -> str:
    size = f"Grid: {grid.height:,} x {grid.width:,} pixels of {grid.dx:g}"
    if grid.crs is None:
        return f"{size}, with no CRS."
    crs, (west, south, east, north) = pyproj.CRS(grid.crs), np.round(grid.lonlat_bounds, 2)
    name = crs.name if crs.name != "unknown" else "an equal-area CRS made for it"
    corners = f"{place_name(west, south)} to {place_name(east, north)}"
    return f"{size} {crs.axis_info[0].unit_name}s in {name}, from {corners}."
