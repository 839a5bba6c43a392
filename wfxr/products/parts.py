"""The parts of a store: its root and its groups, each on one grid.

An outlook that was split has a part for each region. An archive gains one whenever a result fits
none of those that it has. A group is named for its region, or else `grid`, with a number from 2 on.
"""

import glob
import os
from collections.abc import Iterator
from itertools import chain, takewhile

import fsspec

from wfxr.io.paths import Source, is_http
from wfxr.sources.detections.regions import REGIONS, WHOLE

GRID = "grid"
MOST_GROUPS = 1000  # for one region; some servers answer to any name


def parts_of(store: Source) -> dict[str, str]:
    """The region of each, by its path or URL. The root comes first, if it holds anything."""
    root = os.fspath(store).rstrip("/")
    filesystem, path = fsspec.url_to_fs(root)
    filesystem.invalidate_cache()
    parts = {root: WHOLE} if filesystem.exists(f"{path}/.zmetadata") else {}

    def exists(group: str) -> bool:
        return filesystem.exists(f"{path}/{group}/.zmetadata")

    if is_http(store):  # which cannot be listed
        names = [name for stem in (GRID, *REGIONS) for name in takewhile(exists, _names(stem))]
    else:
        files = filesystem.glob(f"{glob.escape(path)}/*/.zmetadata")
        names = [file.split("/")[-2] for file in files]
    for name in sorted(names):
        if (region := name.partition("-")[0]) in (GRID, *REGIONS):
            parts[f"{root}/{name}"] = WHOLE if region == GRID else region
    return parts


def new_part(store: Source, region: str) -> str:
    root, taken = os.fspath(store).rstrip("/"), parts_of(store)
    if region == WHOLE and not taken:
        return root
    return next(part for name in _names(region or GRID) if (part := f"{root}/{name}") not in taken)


def _names(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}-{number}" for number in range(2, MOST_GROUPS)))
