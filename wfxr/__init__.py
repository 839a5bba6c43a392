"""Forecast where a wildfire will burn next, from satellite fire maps with holes in them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wfxr.accessor import FireAccessor
from wfxr.cube.simulation import simulate
from wfxr.errors import WfxrError
from wfxr.products.reading import open_forecast
from wfxr.sources.collections import convert, open_fires
from wfxr.sources.detections.cubes import open_firms
from wfxr.sources.outlook_cubes import open_live
from wfxr.sources.weather.gfs import GFS
from wfxr.sources.wsts.download import fetch_wsts
from wfxr.sources.wsts.files import open_wsts, write_wsts
from wfxr.training.recipe import Recipe
from wfxr.training.splits import split_by_ground
from wfxr.version import __version__

if TYPE_CHECKING:
    from wfxr.evaluation.protocol import evaluate
    from wfxr.evaluation.rivals import evaluate_outlooks
    from wfxr.imputation.tables import open_records
    from wfxr.models.registry import register
    from wfxr.training.data_module import WindowDataModule
    from wfxr.training.dataset import OutlookDataset, WindowDataset
    from wfxr.training.fit import train
    from wfxr.workflows.forecast import run_forecast
    from wfxr.workflows.loading import load_model
    from wfxr.workflows.outlook import run_outlook

__all__ = [
    "GFS",
    "FireAccessor",
    "OutlookDataset",
    "Recipe",
    "WfxrError",
    "WindowDataModule",
    "WindowDataset",
    "__version__",
    "convert",
    "evaluate",
    "evaluate_outlooks",
    "fetch_wsts",
    "load_model",
    "open_fires",
    "open_firms",
    "open_forecast",
    "open_live",
    "open_records",
    "open_wsts",
    "register",
    "run_forecast",
    "run_outlook",
    "simulate",
    "split_by_ground",
    "train",
    "write_wsts",
]

_NEED_TORCH = {
    "OutlookDataset": "training.dataset",
    "WindowDataModule": "training.data_module",
    "WindowDataset": "training.dataset",
    "evaluate": "evaluation.protocol",
    "evaluate_outlooks": "evaluation.rivals",
    "load_model": "workflows.loading",
    "open_records": "imputation.tables",
    "register": "models.registry",
    "run_forecast": "workflows.forecast",
    "run_outlook": "workflows.outlook",
    "train": "training.fit",
}


def __dir__() -> list[str]:
    return [*__all__, "imputation", "synthesis"]


def __getattr__(name: str) -> Any:
    if name in ("imputation", "synthesis"):
        return import_module(f"wfxr.{name}")
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'wfxr' has no attribute {name!r}")
    return getattr(import_module(f"wfxr.{_NEED_TORCH[name]}"), name)
