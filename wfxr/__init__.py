"""Forecast tomorrow's wildfire spread from satellite fire maps with holes in them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wfxr.accessor import FireAccessor
from wfxr.cube.simulation import simulate
from wfxr.cube.splits import split_by_ground
from wfxr.errors import WfxrError
from wfxr.io.collections import convert, open_fires
from wfxr.io.fetch import fetch_wsts
from wfxr.io.firms import open_firms
from wfxr.io.products import open_forecast
from wfxr.io.records import open_records
from wfxr.io.wsts import open_wsts, write_wsts
from wfxr.training.recipe import Recipe
from wfxr.version import __version__

if TYPE_CHECKING:
    from wfxr.evaluation.protocol import evaluate
    from wfxr.loading import load_model
    from wfxr.models.registry import register
    from wfxr.training.fit import train

__all__ = [
    "FireAccessor",
    "Recipe",
    "WfxrError",
    "__version__",
    "convert",
    "evaluate",
    "fetch_wsts",
    "load_model",
    "open_fires",
    "open_firms",
    "open_forecast",
    "open_records",
    "open_wsts",
    "register",
    "simulate",
    "split_by_ground",
    "train",
    "write_wsts",
]

# Torch then takes huge pages for large tensors, as NumPy does: a fifth faster on large blocks.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

_NEED_TORCH = {
    "evaluate": "evaluation.protocol",
    "load_model": "loading",
    "register": "models.registry",
    "train": "training.fit",
}


def __getattr__(name: str) -> Any:
    if name in ("imputation", "synthesis"):
        return import_module(f"wfxr.{name}")
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'wfxr' has no attribute {name!r}")
    return getattr(import_module(f"wfxr.{_NEED_TORCH[name]}"), name)
