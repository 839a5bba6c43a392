"""R's data files."""

import bz2
import gzip
import io
import lzma
import warnings
from typing import Any

import numpy as np
import pandas as pd

from wfxr.errors import InputError, needing
from wfxr.io import tables
from wfxr.io.paths import Source, read_bytes, read_limited, suffix_of
from wfxr.io.staging import LocalPath, staged

SUFFIXES = (".rdata", ".rda", ".rds")
PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}


def read_records(source: Source) -> pd.DataFrame:
    """The data frame of monthly records, among whatever else the file holds."""
    with needing("rdata"):
        import rdata
    content, suffix = read_bytes(source), suffix_of(source)
    for magic, packing in PACKINGS.items():  # here, since rdata would unpack without a limit
        if content.startswith(magic):
            content = read_limited(packing.open(io.BytesIO(content)))
    try:
        with warnings.catch_warnings(action="ignore"):  # of objects that we have no use for
            found = rdata.conversion.convert(rdata.parser.parse_data(content, extension=suffix))
    except (NotImplementedError, AssertionError, LookupError):
        raise InputError("it is not an R data file, or it is damaged.") from None
    objects = found if isinstance(found, dict) else {"": found}
    frames = {name: each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    frames = {name: each for name, each in frames.items() if "cnt" in map(tables.column_name, each)}
    if len(frames) != 1 and "data_train_DF" not in frames:
        raise InputError(f"expected one data frame with a column CNT, but found {len(frames)}.")
    return frames.get("data_train_DF", next(iter(frames.values())))


def write_matrices(
    matrices: dict[str, np.ndarray], path: LocalPath, *, overwrite: bool = False
) -> None:
    """Write named matrices as RData."""
    with needing("rdata"):
        import rdata
    with staged(path, overwrite=overwrite) as draft:
        rdata.write_rda(draft, matrices)
