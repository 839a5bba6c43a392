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
MAX_GROUPS = 1000  # for one region; some servers answer to any name


def parts_of(store: Source) -> dict[str, str]:
    """The region of each part, by its path or URL. The root comes first, if it holds anything."""
    root = os.fspath(store).rstrip("/")
    parts = {root: WHOLE} if is_part(root) else {}
    if is_http(store):  # which cannot be listed
        tried = (_names(stem) for stem in (GRID, *REGIONS))
        names = [name for own in tried for name in takewhile(lambda n: is_part(f"{root}/{n}"), own)]
    else:
        filesystem, path = fsspec.url_to_fs(root)
        # A pattern that went any deeper would list every chunk.
        names = [file.rpartition("/")[2] for file in filesystem.glob(f"{glob.escape(path)}/*")]
    for name in sorted(names):
        if (region := name.partition("-")[0]) in (GRID, *REGIONS) and is_part(f"{root}/{name}"):
            parts[f"{root}/{name}"] = WHOLE if region == GRID else region
    return parts


def is_part(url: str) -> bool:
    """Whether a root or a group is there and whole: its consolidated metadata are written last."""
    filesystem, path = fsspec.url_to_fs(url)
    filesystem.invalidate_cache()
    return filesystem.exists(f"{path}/.zmetadata")


def new_part(store: Source, region: str) -> str:
    """The path or URL for a region's next part."""
    root, taken = os.fspath(store).rstrip("/"), parts_of(store)
    if region == WHOLE and not taken:
        return root
    return next(part for name in _names(region or GRID) if (part := f"{root}/{name}") not in taken)


def _names(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}-{number}" for number in range(2, MAX_GROUPS)))
