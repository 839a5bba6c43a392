"""What a file holds, which of its days look incomplete, and which model fits it."""

import os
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
from wfxr.fires.census import census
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

ENTRIES = {
    "hindcast": "hindcasts",
    WHAT_IF: "what-ifs",
    OF_DETECTIONS: "of the old kind, of detections",
}
RECENT = 10  # days that are listed one by one
BRIEFING = ("briefing.html", "briefing.json", "outlook.gpkg", "outlook.json")
BUNDLED = ("default", "two-stage")


def describe(inputs: Inputs, models: Sequence[str] = ()) -> list[str]:
    first = inputs.sources[0]
    suffix, folder = suffix_of(first), Path(first)
    if suffix == ".safetensors":
        return [repr(load_model(source)) for source in inputs.sources]
    if suffix in (".tif", ".tiff"):
        return [
            *_forecasts(open_forecast(first)),
            "A GeoTIFF does not tell fires from static heat.",
        ]
    if folder.name in BRIEFING and (store := store_in(folder.parent)):
        return _forecasts(open_forecast(store))
    if store_in(first) or (
        folder.is_dir() and parts_of(first).keys() - {os.fspath(first).rstrip("/")}
    ):
        return _forecasts(open_forecast(first))
    if is_zarr(first):
        with reading(first):
            ds = open_product(first)
        if kind_of(ds):
            return _forecasts(ds)
        if "active_fire" not in ds and "cnt" in ds:
            return _records(ds)
    if is_gridded(first):
        if len(fires := open_fires(inputs.sources)) > 1:
            return [repr(fires), "For `wfxr train` and `wfxr evaluate`. Name one fire for more."]
        return [*_cube(cube := inputs.open()), *_models(cube, models)]
    if folder.is_dir() and any(p.stem.lower() == "pre" for p in folder.rglob("*.*")):
        from wfxr.synthesis import open_scenes

        return [repr(open_scenes(folder)), "For `wfxr synthesize`."]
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
    table = found.table
    if inputs.bbox:
        table = table[inside(inputs.bbox, table["lon"].to_numpy(), table["lat"].to_numpy())]
    satellites = [
        f"{name or 'unnamed'} {n:,}" for name, n in table["satellite"].value_counts().items()
    ]
    yield f"FIRMS detections: {len(table):,} usable, by satellite {', '.join(satellites[:8])}."
    counts = table["day"].value_counts().reindex(found.days, fill_value=0)
    try:
        cube = cube_of(found, inputs.bbox, inputs.crs)
    except InputError as error:
        yield from [_span(found.days), *found.notes, f"It cannot be forecast as it is: {error}"]
        return
    maps = sparse_source(cube.active_fire.data)
    assert maps is not None
    unseen = pd.Series(np.isnan(maps.background).all(axis=1), found.days, dtype=float)
    yield from [*_cube(cube, counts, unseen), *_models(cube, models)]


def _cube(
    cube: xr.Dataset, counts: pd.Series | None = None, unseen: pd.Series | None = None
) -> Iterator[str]:
    """Pixels are read only for the last days, and only if `counts` are not known."""
    if "simulated" in cube.attrs:
        yield "This fire is SIMULATED."
    yield from [_span(cube.indexes["time"]), _place(Grid.of(without_margin(north_up(cube))))]
    yield f"Covariates: {', '.join(covariates_of(cube)) or 'none'}."
    what = "detections"
    if counts is None or unseen is None:
        fire = cube.active_fire.isel(time=slice(-3 * RECENT, None))
        maps = xr.Dataset({"burning": fire == 1, "unseen": fire.isnull()})
        totals = maps.sum([dim for dim in fire.dims if dim != "time"]).compute()
        counts, what = totals["burning"].to_series(), "pixels burning"
        unseen = totals["unseen"].to_series() / fire[0].size
    gaps = {day: f"{share:.0%} not seen" for day, share in unseen[unseen >= 0.05].items()}
    gaps = dict(sorted((gaps | incomplete_days(cube)).items()))
    yield f"The last days, with their {what}:"
    for day, count in counts[-RECENT:].items():
        flag = f"  INCOMPLETE: {gaps[day]}" if day in gaps else ""
        yield f"  {day:%Y-%m-%d} {count:8,}{flag}"
    earlier = [day for day in gaps if day < counts.index[-RECENT:][0]]
    if earlier:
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
    days = [census(day, ds.get("static_source")) for day in ds.fire_probability]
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
