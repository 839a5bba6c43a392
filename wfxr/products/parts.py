"""The parts of a store: its root and its groups, each on one grid.

An outlook that was split has a part for each region. An archive gains one whenever a result fits
none of those that it has. A group is named for its region, or else `grid`, with a number from 2 on.
"""

import glob
import os
from itertools import count

import fsspec

from wfxr.sources.firms.regions import REGIONS, WHOLE
from wfxr.sources.paths import Source

GRID = "grid"


def parts_of(store: Source) -> dict[str, str]:
    """The region of each, by its path or URL. The root comes first, if it holds anything."""
    root = os.fspath(store).rstrip("/")
    filesystem, path = fsspec.url_to_fs(root)
    filesystem.invalidate_cache()
    parts = {root: WHOLE} if filesystem.exists(f"{path}/.zmetadata") else {}
    for file in sorted(filesystem.glob(f"{glob.escape(path)}/*/.zmetadata")):
        name = file.split("/")[-2]
        if (region := name.partition("-")[0]) in (GRID, *REGIONS):
            parts[f"{root}/{name}"] = WHOLE if region == GRID else region
    return parts


def new_part(store: Source, region: str) -> str:
    root, taken = os.fspath(store).rstrip("/"), parts_of(store)
    if region == WHOLE and not taken:
        return root
    names = (f"{root}/{region or GRID}{f'-{n}' * (n > 1)}" for n in count(1))
    return next(name for name in names if name not in taken)
