"""Train and score over folds of years, as the two-stage paper and WSTS's authors do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.fire import Fires, LazyCube
from wfxr.cube.windows.crops import HISTORY
from wfxr.errors import check_choice
from wfxr.evaluation.metrics import ScoreHistogram
from wfxr.evaluation.protocol import (
    CONDITIONS,
    Condition,
    check_conditions,
    score_windows,
    windows_for,
)
from wfxr.evaluation.scores import Scores
from wfxr.inference.forecasting import forecast
from wfxr.io.staging import LocalPath
from wfxr.models.contract import WINDOW_PIXELS
from wfxr.models.files import load_model
from wfxr.models.model import Model
from wfxr.models.registry import architecture
from wfxr.sources.collections import Data, open_fires
from wfxr.training.fit import train
from wfxr.training.splits import Fold, leave_one_year_out, wsts_folds

FOLDS = {"year": leave_one_year_out, "wsts": wsts_folds}
PAPER_MODELS = ("maskunet", "maskcvae", "maskvit", "maskd3pm", "utae")
WSTS_MODELS = ("utae-resnet18", "joint")  # the record holder, and the default model's architecture


def cross_validate(
    data: Data,
    architectures: Sequence[str],
    runs: LocalPath,
    *,
    folds: str = "year",
    conditions: Sequence[Condition] = CONDITIONS,
    window: int = WINDOW_PIXELS,
    max_windows: int | None = None,
    **training: Any,
) -> xr.Dataset:
    """Train each architecture on each fold, and score it on the fold's test year.

    `year` leaves one year out, and `wsts` takes WSTS's 12 folds. The result is `evaluate`'s over
    all folds' windows, plus each fold's `whole_image_ap`. Training resumes from `runs`, which
    also gets the model files; `training` goes to `train`, and `window` is `evaluate`'s `size`.
    """
    check_choice("folds", folds, FOLDS)
    check_conditions(conditions, window)
    sizes = {size for name in architectures for size in architecture(name).sizes}
    check_choice("size", training.get("size", "small"), sorted(sizes | {"small", "paper"}))
    fires, scores, pooled = open_fires(data), Scores(), {}
    for fold in FOLDS[folds](fires.years):
        models = [_trained(fires, name, fold, Path(runs), training) for name in architectures]
        test = fires.filter(years=fold.test)
        score_windows(scores, windows_for(test, models, max_windows, 0, window), models, conditions)
        pooled[fold.name] = whole_image_ap(test, models)
    table = pd.DataFrame(pooled)
    coords = {"forecaster": list(table.index), "fold": list(table.columns)}
    return scores.to_dataset().assign(whole_image_ap=xr.DataArray(table.to_numpy(), coords))


def whole_image_ap(fires: Sequence[LazyCube], models: Sequence[Model]) -> dict[str, float]:
    """WSTS's own score: AP over the pooled pixels of images cropped about their centres to
    multiples of 32, with nothing hidden and targets from the sixth day on.
    """
    everyone = [*models, *(load_model(name).on("cpu") for name in ("persistence", "blur"))]
    forecasters = {m.name: Model(m.name, forecaster=m.forecaster) for m in everyone if m.forecaster}
    names = {name for model in forecasters.values() for name in model.stages[0].reads.variables}
    pools = {name: ScoreHistogram() for name in forecasters}
    for fire in fires:
        y, x = (slice(size % 32 // 2, size - (size % 32 + 1) // 2) for size in fire.grid.shape)
        cube = fire.cube().isel(y=y, x=x)
        cube = cube[[name for name in cube if name in names]].load()
        zero_filled = cube.assign(active_fire=cube.active_fire.fillna(0))
        for day in np.flatnonzero(fire.whole_days[HISTORY:]) + HISTORY:
            truth = cube.active_fire.values[day]
            if not (known := np.isfinite(truth)).any():
                continue
            for name, model in forecasters.items():
                past = cube if model.stages[0].reads.takes_unseen else zero_filled
                probability = forecast(past.isel(time=slice(day)), model).fire_probability.values[0]
                pools[name].add(probability[known], truth[known] == 1)
    return {name: pool.average_precision() for name, pool in pools.items()}


def _trained(fires: Fires, name: str, fold: Fold, runs: Path, training: dict[str, Any]) -> Model:
    own, validation = fires.filter(years=fold.train), fires.filter(years=fold.validation)
    run_dir = runs / fold.name / name
    if training.get("size", "small") not in architecture(name).sizes:  # `joint` has one size
        training = training | {"size": "small"}
    model = train(own, name, validation=validation, run_dir=run_dir, **training)
    model.save(run_dir.with_suffix(".safetensors"), overwrite=True)
    return model.on(training.get("device"))
