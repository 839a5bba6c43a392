"""Split detections that no one grid fits into regions, with no fire cut in two."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wfxr.cube.clock import day_numbers
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.incidents.tracking import track
from wfxr.sources.firms.files import FirmsFile

PARALLELS = (-90, -54, -18, 18, 54, 90)
WIDTHS = (90, 45, 45, 45, 90)  # degrees of longitude, for each band between them
# The same every day, so that a region keeps its CRS. Each is named by its south-west corner.
REGIONS: dict[str, Bounds] = {
    f"{abs(south)}{'NS'[south < 0]}_{abs(west)}{'EW'[west < 0]}": (west, south, west + width, north)
    for south, north, width in zip(PARALLELS, PARALLELS[1:], WIDTHS, strict=False)
    for west in range(-180, 180, width)
}


def split(files: Sequence[FirmsFile], bbox: Bounds | None) -> dict[str, list[FirmsFile]]:
    """Each fire goes to the region in which it was first detected. With a box, the fires that
    reach into it are kept. The busiest region comes first.
    """
    rows = pd.concat([file.seen for file in files], keys=range(len(files)))
    rows = rows.sort_values(["day", "hour"], kind="stable")
    lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
    fire = track(lon, lat, day_numbers(rows["day"]))
    _, first = np.unique(fire, return_index=True)
    holds = [projection.inside(box, lon[first], lat[first]) for box in REGIONS.values()]
    region = pd.Series(np.array(list(REGIONS))[np.argmax(holds, axis=0)][fire], rows.index)
    if bbox is not None:
        region = region[np.isin(fire, fire[projection.inside(bbox, lon, lat)])]
    return {
        str(name): [
            replace(files[number], table=files[number].table.loc[own.index.get_level_values(1)])
            for number, own in region[region == name].sort_index().groupby(level=0)
        ]
        for name in region.value_counts().index
    }
