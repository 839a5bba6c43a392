"""Load a model file of any kind."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wfxr.models import container, files


def load_model(source: files.ModelLike | Sequence[files.ModelLike] | None = None) -> Any:
    """Load a model file, or a model by name. Several are joined, as by `+`.

    Args:
        source: A file; `default` (also for None) or `two-stage`; a baseline: `random`,
            `dilation`, `persistence` and `blur`; or a list of two of these.

    Returns:
        What the file holds: a `Model`, an `Imputer` or a `Painter`.

    Examples:
        >>> wfxr.load_model(["dilation", "blur"]).name
        'dilation+blur'
    """
    if (
        isinstance(source, str | os.PathLike)
        and source not in files.names()
        and Path(source).is_file()
    ):
        match container.kind_of(source):
            case "imputer":
                from wfxr.imputation import Imputer

                return Imputer.load(source)
            case "painter":
                from wfxr.synthesis import Painter

                return Painter.load(source)
    return files.load_model(source)
