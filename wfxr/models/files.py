"""Reconstructors and forecasters, from and to model files."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, reduce
from operator import add
from pathlib import Path
from typing import Any

from wfxr.cube.windows.features import Feature
from wfxr.errors import ModelError
from wfxr.models import behaviour, container
from wfxr.models.baselines import Baseline
from wfxr.models.model import Model
from wfxr.models.registry import ARCHITECTURES, architecture
from wfxr.models.stage import Stage, Traits
from wfxr.models.windowed import WindowForecaster

BUNDLED = Path(__file__).parent / "weights"
# Format 1 left out the settings that were at their defaults, which were these.
FORMAT_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "daily-joint": {"history": 10, "context_days": 4, "filled": 5, "leads": 3, "spread": 2},
    "maskcvae": {"beta": 0.1},
    "maskd3pm": {"steps": 100},
    "utae": {"heads": 4, "dropout": 0.1},
}

ModelLike = Model | str | os.PathLike[str]


def load_model(source: ModelLike | Sequence[ModelLike] | None = None) -> Model:
    """A reconstructor, a forecaster or both. See `wfxr.load_model`."""
    if isinstance(source, Model):
        return source
    if isinstance(source, list | tuple):
        return reduce(add, map(load_model, source)) if source else _by_name("default")
    if source is None or (isinstance(source, str) and source in names()):
        return _by_name(source or "default")
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"Expected a model of daily fire maps, not {type(source).__name__}.")
    path = Path(container.local(source))
    if not path.is_file():
        untrained = (
            f" Train one: wfxr train DATA --model {path}." if str(path) in ARCHITECTURES else ""
        )
        raise ModelError(f"{path}: not a model file, nor one of {', '.join(names())}.{untrained}")
    return _read(path)


def save_model(model: Model, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    if any(isinstance(stage, WindowForecaster) for stage in model.stages):
        raise ModelError(
            f"{model.name} is a network of your own loop, which wfxr cannot build again. Save its "
            "state_dict and windows.save_statistics, and call as_model on those later."
        )
    stages = [
        {
            "role": stage.role,
            "architecture": stage.architecture,
            "settings": stage.settings,
            "traits": asdict(stage.traits),
            "features": [asdict(feature) for feature in stage.features],
            "pixel_size": stage.pixel_size,
            "calibration": stage.calibration,
            "threshold": stage.threshold,
            "trained_on": stage.trained_on,
            "probe": None if _is_built_in(stage.architecture) else behaviour.probe(stage),
        }
        for stage in model.stages
    ]
    networks = [stage.network for stage in model.stages]
    container.write(path, "stages", stages, networks, overwrite=overwrite)


def is_model(name: str) -> bool:
    """Whether a word on the command line names a model rather than data."""
    return name.endswith(".safetensors") or (
        name in {*names(), *ARCHITECTURES} and not Path(name).exists()
    )


def names() -> list[str]:
    classes = {name: spec.network for name, spec in ARCHITECTURES.items()}
    baselines = [name for name, cls in classes.items() if Baseline in getattr(cls, "__mro__", ())]
    return ["default", "two-stage", *baselines]


@cache
def _by_name(name: str) -> Model:
    if name in ARCHITECTURES:
        return Model.of(name, architecture(name).build({}))
    return _read(BUNDLED / f"{name}.safetensors")


def _read(path: Path) -> Model:
    with container.read(path, "stages") as (entries, weights):
        stages = [_stage(entry, weights[n]) for n, entry in enumerate(entries[:3])]
        return Model.of(path.stem, stages[0], *stages[1:])


def _stage(entry: dict[str, Any], weights: container.Weights) -> Stage:
    features = [Feature.from_dict(fields) for fields in entry["features"]]
    name, settings = entry["architecture"], dict(entry["settings"])
    if "traits" not in entry:  # format 1
        name = "daily-joint" if name == "joint" else name
        settings = FORMAT_1_DEFAULTS.get(name, {}) | settings
    spec = architecture(name)
    try:
        network = container.restore(
            lambda: spec.build(settings, features).network, settings, weights
        )
    except Exception as error:
        if isinstance(error, ModelError) or _is_built_in(name):
            raise
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "__init__"]
        where = f", at {own[0].filename}:{own[0].lineno}" if own else ""
        raise ModelError(
            f"your architecture {name} cannot be built, or no longer fits these weights{where}: "
            f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        ) from error
    traits = Traits.of(network)
    if Traits(**entry.get("traits", asdict(traits))) != traits:
        raise ModelError(f"it was saved with {entry['traits']}, but {name} now states {traits}.")
    stage = spec.stage(
        name,
        dict(sorted(settings.items())),
        tuple(features),
        network,
        traits,
        pixel_size=entry["pixel_size"] and float(entry["pixel_size"]),
        calibration=tuple((float(a), float(b), float(c)) for a, b, c in entry["calibration"]),
        threshold=float(entry["threshold"]),
        trained_on=dict(entry["trained_on"]),
    )
    if entry.get("probe") and not behaviour.agrees(stage, entry["probe"]):
        raise ModelError(
            f"your architecture {name} no longer computes what it did when this file was saved. "
            "Load it with the code as it was then, or train it again."
        )
    return stage


def _is_built_in(name: str) -> bool:
    return architecture(name).network.__module__.startswith("wfxr.")
