"""Keep what was fetched, but only if it is sound."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import pandas as pd

from wfxr.io.paths import writing
from wfxr.io.staging import write_file

T = TypeVar("T")


def cached(
    path: Path,
    fetch: Callable[[], bytes],
    parse: Callable[[bytes], T],
    is_final: Callable[[T], bool] = lambda _: True,
) -> T:
    """Parse the file at `path`. If it is missing or damaged, parse and keep what `fetch` gives.

    `parse` raises for damaged content. What may yet change is not kept.
    """
    with suppress(Exception):  # whatever is wrong with the copy, there is the original
        return parse(path.read_bytes())
    parsed = parse(content := fetch())
    if is_final(parsed):
        with writing(path):
            write_file(path, content, overwrite=True)
    return parsed


def day_folder(root: Path, time: pd.Timestamp) -> Path:
    return root / f"{time:%Y-%m-%d}"


def prune(root: Path, before: pd.Timestamp) -> None:
    """Delete the folders of the days before that of `before`."""
    for folder in root.glob("????-??-??"):
        if folder < day_folder(root, before):
            shutil.rmtree(folder, ignore_errors=True)  # another job may be at it too
