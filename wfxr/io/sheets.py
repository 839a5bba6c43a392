"""Tables for spreadsheets."""

import os
import re

import pandas as pd

from wfxr.io.staging import staged

FORMULA = r"^(?![+-]?\d+([.,]\d+)?$)(?=\s*[=+\-@\t\r])"  # a plain number is none


def write_csv(
    table: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool, digits: int | None = 6
) -> None:
    """Text that starts like a formula gets an apostrophe, or a spreadsheet would run it."""
    table = table.rename(columns=lambda name: re.sub(FORMULA, "'", str(name)))
    for name, text in table.items():
        if text.dtype.kind in "OSU":  # categories, bytes and Arrow's text too
            table[name] = text.astype("string").replace(FORMULA, "'", regex=True)
    if digits:  # pandas's own `float_format` takes several times as long
        for name, numbers in table.select_dtypes("floating").items():
            table[name] = numbers.map(f"%.{digits}g".__mod__, na_action="ignore")
    content = table.to_csv(index=False)
    with staged(path, overwrite=overwrite) as draft:  # Excel reads UTF-8 only after its mark
        draft.write_bytes(content.encode("utf-8" if content.isascii() else "utf-8-sig"))
