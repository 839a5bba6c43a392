"""Reconstructors and forecasters, by name or from model files."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from wfxr.cube.windows.features import Feature
from wfxr.errors import ModelError
from wfxr.models import container
from wfxr.models.baselines import BASELINES
from wfxr.models.model import Model
from wfxr.models.registry import ARCHITECTURES, architecture
from wfxr.models.stage import Stage, Traits, is_built_in

BUNDLED = Path(__file__).parent / "weights"
# Format 1 left out the settings that were at their defaults, which were these.
FORMAT_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "daily-joint": {"history": 10, "context_days": 4, "filled": 5, "leads": 3, "spread": 2},
    "maskcvae": {"beta": 0.1},
    "maskd3pm": {"steps": 100},
    "utae": {"heads": 4, "dropout": 0.1},
}
# Of the spread of a probe's logits. It is well above the rounding of another processor.
PROBE_TOLERANCE = 1e-3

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
        hint = f" Train one: wfxr train DATA --model {path}." if str(path) in ARCHITECTURES else ""
        raise ModelError(f"{path}: not a model file, nor one of {', '.join(names())}.{hint}")
    return _read(path)


def is_model(name: str) -> bool:
    """Whether a word on the command line names a model rather than data."""
    is_known = name in names() or name in ARCHITECTURES
    return name.endswith(".safetensors") or (is_known and not Path(name).exists())


def names() -> list[str]:
    """The models that `load_model` knows by name."""
    return ["default", "two-stage", *BASELINES]


@cache
def _by_name(name: str) -> Model:
    if name in BASELINES:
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
    build = partial(spec.build, settings, features)
    try:
        network = container.restore(lambda: build().network, settings, weights)
    except Exception as error:
        if isinstance(error, ModelError) or is_built_in(spec.network):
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
    stage = spec.stage(name, dict(sorted(settings.items())), tuple(features), network, traits)
    stage = replace(
        stage,
        pixel_size=entry["pixel_size"] and float(entry["pixel_size"]),
        calibration=tuple((float(a), float(b), float(c)) for a, b, c in entry["calibration"]),
        threshold=float(entry["threshold"]),
        trained_on=dict(entry["trained_on"]),
    )
    if entry.get("probe") and not _answers_as_saved(stage, entry["probe"]):
        cause = f"your architecture {name} no longer computes what it did when this file was saved"
        raise ModelError(f"{cause}. Load it with the code as it was then, or train it again.")
    return stage


def _answers_as_saved(stage: Stage, saved: list[float]) -> bool:
    return np.allclose(stage.probe(), saved, 1e-4, PROBE_TOLERANCE * np.ptp(saved) + 1e-5)
