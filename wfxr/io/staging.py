"""Outputs appear whole or not at all, and replace an existing one only when asked."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wfxr.errors import OutputError

ZARR_MARKERS = (".zgroup", "zarr.json")


def check_free(path: str | os.PathLike[str], *, overwrite: bool, marker: str | None = None) -> None:
    """Refuse to replace anything unasked, and any folder of the user's that is no Zarr store.

    With a `marker`, the output is a folder that holds that file.
    """
    path = Path(path)
    if re.match(r"\w{2,}:[/\\]", str(path)):
        raise OutputError(f"{path.name} can be written to a local path only, not to a URL.")
    empty = path.is_dir() and not any(path.iterdir())
    if path.exists() and not overwrite and not (marker and empty):
        raise OutputError(f"{path} exists. To replace it, pass --overwrite (overwrite=True).")
    ours = any((path / name).exists() for name in ([marker] if marker else ZARR_MARKERS))
    if path.is_dir() and not ours and not empty:
        what = "one that this command wrote" if marker else "a Zarr store"
        raise OutputError(f"{path} is a folder but not {what}, so it will not be replaced.")


@contextmanager
def staged(
    path: str | os.PathLike[str], *, overwrite: bool, marker: str | None = None
) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of `path` if all goes well."""
    path = Path(path)
    check_free(path, overwrite=overwrite, marker=marker)
    # Not a temporary folder, whose private permissions its files would keep on Windows.
    folder = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield (draft := folder / path.name)
        if path.is_dir() or (draft.is_dir() and path.exists()):
            path.rename(folder / "replaced")
        draft.replace(path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
