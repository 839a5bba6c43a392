"""Split detections that no one grid fits into regions, with no fire cut in two."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wfxr.cube.clock import day_numbers
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.fires import tracking
from wfxr.sources.detections.files import FirmsFile

WHOLE = ""  # the name of the one region of a scene that is not split
GLOBE = -180, -90, 180, 90
CLUSTER_KM = 3  # cells of which neighbours hold any two rows that tracking links
PARALLELS = (-90, -54, -18, 18, 54, 90)
WIDTHS = (90, 45, 45, 45, 90)  # degrees of longitude, for each band between them
# The same every day, so that a region keeps its CRS. Each is named by its south-west corner.
REGIONS: dict[str, Bounds] = {
    f"{abs(south)}{'NS'[south < 0]}_{abs(west)}{'EW'[west < 0]}": (west, south, west + width, north)
    for south, north, width in zip(PARALLELS, PARALLELS[1:], WIDTHS, strict=False)
    for west in range(-180, 180, width)
}


def split(files: Sequence[FirmsFile], bbox: Bounds | None) -> dict[str, list[FirmsFile]]:
    """Each fire goes to the region in which it was first detected. With a box, the fires that are
    in it or can reach it are kept. The busiest region comes first.
    """
    rows = pd.concat(
        [file.seen[["day", "hour", "lon", "lat"]] for file in files], keys=range(len(files))
    )
    lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
    region = _region_at(lon, lat)
    is_kept = projection.inside(projection.with_surroundings(bbox or GLOBE), lon, lat)

    # Only a cluster of ground that lies across an edge needs its fires told apart.
    cell, cells = tracking.distinct(np.floor(tracking.positions(lon, lat) / CLUSTER_KM))
    one, other = tracking.pairs_within(cells, 1.8)
    cluster = tracking.groups_of(one, other, len(cells))[cell]
    sides = pd.Series(2 * region + is_kept).groupby(cluster).agg(["min", "max"])
    own = np.flatnonzero((sides["min"] < sides["max"]).to_numpy()[cluster])
    own = own[np.lexsort([rows["hour"].to_numpy()[own], rows["day"].to_numpy()[own]])]
    if len(own):
        fire = tracking.track(lon[own], lat[own], day_numbers(rows["day"])[own])
        region[own] = region[own][np.unique(fire, return_index=True)[1]][fire]
        is_kept[own] = np.bincount(fire, is_kept[own])[fire] > 0

    kept, names = pd.Series(region, rows.index)[is_kept], list(REGIONS)
    return {
        names[number]: [
            replace(files[file], table=files[file].table.loc[part.index.get_level_values(1)])
            for file, part in kept[kept == number].groupby(level=0)
        ]
        for number in kept.value_counts().index
    }


def _region_at(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Each place's, by its number in `REGIONS`."""
    band, counts = np.searchsorted(PARALLELS[1:-1], lat), 360 // np.array(WIDTHS)
    across = (lon + 180) % 360 // np.take(WIDTHS, band)
    return (counts.cumsum() - counts)[band] + across.astype(int)
