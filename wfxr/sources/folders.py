"""Which files in an input folder are input. A run may write its products into that same folder."""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path

import fsspec

from wfxr.io.paths import Source, reading, suffix_of
from wfxr.io.staging import ZARR_MARKERS

# They go by their names, since a run that was killed leaves them without the item that lists them.
PRODUCT = re.compile(
    r"forecast_\d{4}-\d\d-\d\d\..+|outlook(_\w+)?\.(tif|qml|gpkg|json|kmz).*"
    r"|briefing\.(html|json)|(incidents|exposure|fire_weather)\.csv"
)
PRODUCT_STORES = ("forecast.zarr/", "outlook.zarr/")
ZARR_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
STAMPS = ("mtime", "created", "ETag", "etag", "LastModified", "updated")  # by kind of filesystem


def is_input(relative_path: str) -> bool:
    """Whether a path within a folder is no product, and nothing hidden, as drafts and locks are."""
    names = relative_path.split("/")
    is_hidden = any(name.startswith(".") and name not in ZARR_METADATA for name in names)
    return not (is_hidden or PRODUCT.fullmatch(names[-1]) or names[-1].lower().startswith("readme"))


def data_files(folder: Path, suffixes: Collection[str], pattern: str = "*") -> list[Path]:
    """The inputs in a folder that have one of these endings, in order."""
    paths = (path for path in sorted(folder.glob(pattern)) if suffix_of(path) in suffixes)
    return [path for path in paths if is_input(path.relative_to(folder).as_posix())]


def fingerprint(source: Source) -> str | None:
    """A digest of the sizes and times or checksums of all inputs under a path or URL. None if they
    cannot be listed.
    """
    with reading(source):
        filesystem, root = fsspec.url_to_fs(os.fspath(source))
        filesystem.invalidate_cache()
        listed = filesystem.find(root, detail=True)
    files = {name.removeprefix(root).lstrip("/"): info for name, info in listed.items()}
    # A store within a folder is a product or an archive. Within a store, it is one of its groups.
    stores = tuple(name.rpartition("/")[0] + "/" for name in files if name.endswith(ZARR_MARKERS))
    is_store = "/" in stores
    left_out = PRODUCT_STORES if is_store else stores
    inputs = sorted(name for name in files if is_input(name) and not name.startswith(left_out))
    stamps = {name: [files[name].get(key) for key in STAMPS] for name in inputs}
    facts = [(name, files[name].get("size"), stamps[name]) for name in inputs]
    is_dated = facts and all(map(any, stamps.values()))
    return hashlib.sha256(repr([root, facts]).encode()).hexdigest() if is_dated else None
