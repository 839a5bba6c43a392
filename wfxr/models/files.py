"""Model files: safetensors, with a JSON description in the header."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, reduce
from operator import add
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from wfxr.cube.features import Feature
from wfxr.errors import ModelError
from wfxr.models.baselines import Baseline
from wfxr.models.model import Model
from wfxr.models.registry import ARCHITECTURES
from wfxr.models.stage import Stage
from wfxr.staging import staged

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent / "weights"
MAX_SETTING = 4096  # no width or depth comes near this; a file that asks for more is refused

ModelLike = Model | str | os.PathLike[str]


def load_model(source: ModelLike | Sequence[ModelLike] | None = None) -> Model:
    """Load a model file, or a model by name. Several are joined, as by `+`.

    The names are `default` (also for None), `two-stage`, and the baselines `random`, `dilation`,
    `persistence` and `blur`.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, list | tuple):
        return reduce(add, map(load_model, source)) if source else _by_name("default")
    if source is None or (isinstance(source, str) and source in _names()):
        return _by_name(source or "default")
    if "://" in str(source):
        raise ModelError("A model is loaded from a local file, not from a URL. Download it first.")
    path = Path(str(source))
    if not path.is_file():
        untrained = f" Train one: wfxr train DATA --model {path}." * (str(path) in ARCHITECTURES)
        raise ModelError(f"{path}: not a model file, nor one of {', '.join(_names())}.{untrained}")
    return _read(path)


def save_model(model: Model, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    stages = [
        {
            "role": stage.role,
            "architecture": stage.architecture,
            "settings": stage.settings,
            "features": [asdict(feature) for feature in stage.features],
            "pixel_size": stage.pixel_size,
            "calibration": stage.calibration,
            "threshold": stage.threshold,
            "trained_on": stage.trained_on,
        }
        for stage in model.stages
    ]
    tensors = {
        f"{number}.{name}": weights.detach().cpu().clone(memory_format=torch.contiguous_format)
        for number, stage in enumerate(model.stages)
        for name, weights in stage.network.state_dict().items()
    }
    header = json.dumps({"format_version": FORMAT_VERSION, "stages": stages}, separators=(",", ":"))
    with staged(path, overwrite=overwrite) as draft:
        draft.write_bytes(save(tensors, {"wfxr": header}))


def is_model(name: str) -> bool:
    """Whether a word on the command line names a model rather than data."""
    return name.endswith(".safetensors") or (
        name in {*_names(), *ARCHITECTURES} and not Path(name).exists()
    )


def _names() -> list[str]:
    classes = {name: spec.build for name, spec in ARCHITECTURES.items()}
    baselines = [name for name, cls in classes.items() if Baseline in getattr(cls, "__mro__", ())]
    return ["default", "two-stage", *baselines]


@cache
def _by_name(name: str) -> Model:
    if name in ARCHITECTURES:
        return Model.of(name, Stage.build(name, {}))
    return _read(BUNDLED / f"{name}.safetensors")


def _read(path: Path) -> Model:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["wfxr"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["format_version"] > FORMAT_VERSION:
            raise ModelError(f"its format, {header['format_version']}, needs a newer wfxr.")
        if not all(weights.isfinite().all() for weights in tensors.values()):
            raise ModelError("it is damaged: some weights are not finite.")
        stages = [_stage(entry, tensors, f"{n}.") for n, entry in enumerate(header["stages"][:2])]
        return Model.of(path.stem, stages[0], *stages[1:])
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError, AssertionError):
        raise ModelError(f"{path}: not a wfxr model file, or a damaged one.") from None


def _stage(entry: dict[str, Any], tensors: dict[str, torch.Tensor], prefix: str) -> Stage:
    weights = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
    features = [Feature(**{**f, "classes": tuple(f["classes"])}) for f in entry["features"]]
    for value in entry["settings"].values():
        sizes = [n for n in (value if isinstance(value, list) else [value]) if type(n) is int]
        if sum(map(abs, sizes)) > MAX_SETTING:
            raise ModelError(f"its settings are past the limit of {MAX_SETTING}.")
    blueprint = entry["architecture"], entry["settings"], features
    with torch.device("meta"):  # check the shapes before any memory is spent on them
        Stage.build(*blueprint).network.load_state_dict(weights, assign=True)
    with torch.random.fork_rng(devices=[]):
        stage = Stage.build(
            *blueprint,
            pixel_size=entry["pixel_size"] and float(entry["pixel_size"]),
            calibration=tuple((float(a), float(b), float(c)) for a, b, c in entry["calibration"]),
            threshold=float(entry["threshold"]),
            trained_on=dict(entry["trained_on"]),
        )
    stage.network.load_state_dict(weights)
    return stage
