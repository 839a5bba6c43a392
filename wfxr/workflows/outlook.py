"""`wfxr outlook`: from detections to the morning's briefing and its maps."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from wfxr.cube.clock import Time, now
from wfxr.cube.environment import gshhg
from wfxr.cube.results import OUTLOOK
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, LateFeedError
from wfxr.io.paths import Source, public_name, writing
from wfxr.products.folder import Folder
from wfxr.scheduling import Progress
from wfxr.sources.environment import ScansLike, WeatherLike
from wfxr.sources.gathering import EnvironmentSources
from wfxr.sources.outlook_cubes import OutlookInputs
from wfxr.workflows.job import Data, Job, Outcome, as_inputs, staleness
from wfxr.workflows.outlook_history import EarlierOutlooks
from wfxr.workflows.watch import FILE, Watch, receivers_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from wfxr.models.files import ModelLike
    from wfxr.workflows.outlook_files import OutlookRun


def run_outlook(
    data: Data,
    out: Source,
    *,
    live: bool = False,
    bbox: Bounds | None = None,
    as_of: Time | None = None,
    weather: WeatherLike | None = None,
    wind: tuple[float, float] | None = None,
    ground: Source | None = None,
    geostationary: ScansLike | None = None,
    perimeters: Source | GeoDataFrame | None = None,
    barriers: Source | GeoDataFrame | None = None,
    ignition: Sequence[tuple[float, float]] | None = None,
    assets: Source | GeoDataFrame | None = None,
    model: ModelLike | Sequence[ModelLike] | None = None,
    archive: Source | None = None,
    notify: str | Sequence[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Make the outlook, and publish the briefing with all its files, as `wfxr outlook` does.

    Args:
        data: FIRMS files of any extent, a WSTS fire or a stored cube; or a cube that is open.
            With `live` or `ignition`, it may be an empty list.
        out: A folder, or an object-store URL.
        live: Fetch the last days' detections, and unless told otherwise GFS's weather,
            NASA's imagery and GOES's scans.
        bbox: West, south, east, north in degrees.
        as_of: The issue time. By default the end of the data, or with `live` now.
        weather: As for `ds.fire.add_weather`; or `"none"`.
        wind: In place of weather: a speed in m/s, and the bearing that it blows from.
        ground: As for `ds.fire.add_ground`; or `"none"`.
        geostationary: As for `ds.fire.add_geostationary`; or `"none"`.
        perimeters: As for `ds.fire.add_perimeters`.
        barriers: As for `ds.fire.add_barriers`.
        ignition: Longitudes and latitudes, each as for `ds.fire.add_ignition`.
        assets: As for `outlook.fire.exposure`.
        model: A model, its file or its name. By default, the bundled one.
        archive: A Zarr store to add the outlook to. The briefing then scores the last one in it.
        notify: Apprise URLs, to which the events are sent. By default, those in `WFXR_NOTIFY`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.
        overwrite: Replace the products of another run.
        progress: Is told the blocks done, and their total.

    Returns:
        The `summary`, `notes` and `files`; and whether the run was `unchanged` or `stale`.

    Raises:
        LateFeedError: If both live feeds are down, once the briefing that says so is published.

    Examples:
        >>> outcome = wfxr.run_outlook("fires.csv", "out", as_of="2021-08-18T13:00Z", wind=(8, 270))
        >>> "briefing.html" in outcome.files
        True
    """
    from wfxr.sources.shapes.assets import read_assets

    receivers = receivers_of(notify)
    places = None if assets is None else read_assets(assets)
    data = as_inputs(data, bbox=bbox)
    job = Job(Folder.at(out, OUTLOOK), data, archive, overwrite)
    date_format = job.inputs.date_format if job.inputs else None
    sources = weather, wind, ground, geostationary, perimeters, barriers, date_format
    environment = EnvironmentSources(*sources, ignition=() if ignition is None else ignition)
    given = OutlookInputs(data, live, as_of, environment)
    earlier = EarlierOutlooks.in_archive(archive) if archive else None
    listed = None if places is None else (places.to_wkb(hex=True).to_csv(), places.crs.to_wkt())

    @cache
    def prepare() -> OutlookRun:
        from wfxr.models.files import load_model
        from wfxr.workflows.outlook_files import OutlookRun
        from wfxr.workflows.outlook_regions import RegionOutlook

        loaded = load_model(model).on(device)
        regions = {name: RegionOutlook.of(scene, name, loaded) for name in scene.cubes}
        results = {name: region.raster for name, region in regions.items()}
        shared = job.folder, key, results, progress
        return OutlookRun(*shared, scene, regions, places, present, stale, earlier, loaded, watch)

    with ThreadPoolExecutor(1) as meanwhile:  # reading and tracking leave a core idle
        meanwhile.submit(_warm_up)
        scene = given.open(crs=earlier and earlier.crs)
    first = next(iter(scene.cubes.values()))
    Grid.of(first).require_crs()
    key = job.key(model, scene.cubes, scene.issued, listed, archive and public_name(archive))
    is_dated = as_of is not None or live or "simulated" in first.attrs
    present = scene.issued if is_dated else now().floor("min")
    stale = staleness(scene.files_end, first, present)
    box = list(map(float, (job.inputs.bbox if job.inputs else bbox) or ()))
    watch = Watch(job.folder.place / FILE, box, receivers, earlier, scene.feeds_are_lost)
    if receivers and prepare().is_what_if:
        raise InputError(
            "A what-if makes no events, so it would silence the watch. Run it without --notify "
            "and WFXR_NOTIFY."
        )
    with writing(out):
        outcome = job.run(key, prepare, stale, watch.send)
    if scene.outage:
        raise LateFeedError(f"Published to {public_name(out)}, but DEGRADED: {scene.outage}")
    return outcome


def _warm_up() -> None:
    """Load what every outlook needs, and what takes a second or more."""
    gshhg.lines("gshhs")
    import_module("torch")
