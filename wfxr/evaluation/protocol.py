"""The paper's benchmark: crop, corrupt, reconstruct, forecast, all on the same masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.crops import HISTORY, scenario_index
from wfxr.cube.fire import Fire
from wfxr.cube.splits import seen_before
from wfxr.errors import InputError, ModelError
from wfxr.evaluation import metrics
from wfxr.evaluation.batches import Batch, fill_frames, filled_in, run_stage
from wfxr.evaluation.ratios import PAST, fill_ratios, forecast_ratios
from wfxr.evaluation.scores import Scores
from wfxr.inference.checks import check_fit
from wfxr.io.collections import Data, open_fires
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.stage import TILE
from wfxr.scheduling import Progress
from wfxr.training.occlusion import hide
from wfxr.training.windows import Windows

Condition = tuple[str, float]  # pixel, block, cloud or last_day; and eta
CONDITIONS = [(kind, n / 10) for kind in ("pixel", "block") for n in range(9)]
BASELINES = ("random", "dilation", "persistence", "blur")
AHEAD = 3  # days
BATCH = 8


def evaluate(
    data: Data,
    models: ModelLike | Sequence[ModelLike] = "default",
    *,
    conditions: Sequence[Condition] = CONDITIONS,
    max_windows: int | None = None,
    allow_trained: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Score models beside the baselines, over (model, kind, eta, subset, metric).

    Args:
        data: Whatever `open_fires` takes.
        models: Each is scored on its own, and each forecaster on each reconstructor's output.
        conditions: Pairs of a kind of mask and eta. The default is the paper's.
        max_windows: Score only so many windows, drawn at random.
        allow_trained: Score a model even on fires that it was trained or validated on.
        seed: Of the masks.
        progress: Is told the windows done, and their total.

    Returns `value` with its 95% bootstrap interval over fires (`low`, `high`), its paired `gain`
    over dilation or the blurred history, and the counts of `windows` and `fires`.
    """
    listed = list(models) if isinstance(models, list | tuple) else [models]
    fires, loaded = open_fires(data), [load_model(model) for model in listed]
    if not allow_trained:
        refuse_trained(fires, loaded)
    scores = Scores()
    windows = windows_for(fires, loaded, max_windows, seed)
    score_windows(scores, windows, loaded, conditions, seed=seed, progress=progress)
    return scores.to_dataset()


def refuse_trained(fires: Sequence[Fire], models: Sequence[Model]) -> None:
    for model in models:
        footprints = [fire for stage in model.stages for fire in stage.trained_on.get("fires", ())]
        if seen := seen_before(fires, footprints):
            raise ModelError(
                f"The model {model.name} was trained or validated on {len(seen)} of these fires, "
                f"such as {seen[0]}. Choose others, as with --year, or pass --allow-trained."
            )


def windows_for(
    fires: Sequence[Fire], models: Sequence[Model], most: int | None, seed: int
) -> Windows:
    """The paper's windows: one for each day that has five before it."""
    stages = [stage for model in models for stage in model.stages]
    for model in models:
        for stage in model.stages:
            check_fit(fires[0].cube(), stage, model.name)
    names = dict.fromkeys(["active_fire", *(name for stage in stages for name in stage.variables)])
    history = max([PAST, *(stage.traits.history for stage in stages)])
    windows = Windows(
        fires, list(names), history=history, leads=AHEAD, size=TILE, placement="centroid"
    )
    index = windows.index[windows.index["day"] >= HISTORY]
    if index.empty or (most is not None and most < 1):
        raise InputError(
            f"There is nothing to score: that needs a whole day after {HISTORY} others."
        )
    return windows.subset(
        index.sample(min(most or len(index), len(index)), random_state=seed).sort_index()
    )


def score_windows(
    scores: Scores,
    windows: Windows,
    models: Sequence[Model],
    conditions: Sequence[Condition],
    *,
    seed: int = 0,
    shift: int = 0,
    progress: Progress | None = None,
) -> None:
    """Add to `scores`. Windows are moved at random by up to `shift` pixels."""
    names = [model.name for model in models]
    if len(set(names)) < len(names):
        raise ModelError(f"Models are told apart by name, and these share one: {', '.join(names)}.")
    models = [*models, *(load_model(name) for name in BASELINES if name not in names)]
    if any(fire.attrs.get("simulated") for fire in windows.fires):
        scores.attrs["simulated"] = "by wfxr.simulate"
    most_fire = -1
    for start in range(0, len(windows), BATCH):
        index = windows.index[start : start + BATCH]
        rng = np.random.default_rng([seed, start])
        read = [windows.read(n, rng.integers(-shift, shift + 1, 2).tolist()) for n in index.index]
        batch = Batch(read, windows.history, (seed, start))
        fires = [f"{windows.fires[n].year}/{windows.fires[n].name}" for n in index["fire"]]
        recent = batch.burning[:, : batch.days][:, -HISTORY:].sum(axis=(1, 2, 3))
        burns = batch.burning[:, batch.days].sum(metrics.MAP)
        scenario = scenario_index(recent > 0, burns > 0)
        scores.windows.append(pd.DataFrame({"fire": fires, "scenario": scenario, "recent": recent}))
        # The example is the window with the most fire both on the last day and on the target day.
        active = np.minimum(burns, batch.burning[:, batch.days - 1].sum(metrics.MAP))
        example = int(active.argmax()) if active.max() > most_fire else None
        most_fire = max(most_fire, active.max())
        for condition in conditions:
            _score_condition(scores, batch, models, condition, example)
        if progress:
            progress(start + len(index), len(windows))


def _score_condition(
    scores: Scores,
    batch: Batch,
    models: Sequence[Model],
    condition: Condition,
    example: int | None,
) -> None:
    hidden = batch.mask(*condition)
    masked = [hide(past, mask) for past, mask in zip(batch.past, hidden, strict=True)]
    outputs = {
        m.name: run_stage(m.forecaster, masked)
        for m in models
        if m.forecaster and m.forecaster.role == "joint"
    }
    recovered = {}
    for model in models:
        if stage := model.reconstructor:
            if not hidden.any():
                continue
            fill = (
                outputs[model.name][:, : stage.traits.filled]
                if stage.role == "joint"
                else fill_frames(stage, masked, batch)
            )
            days = slice(batch.days - min(fill.shape[1], HISTORY), batch.days)
            ratios = fill_ratios(
                stage,
                fill[:, -HISTORY:],
                batch.burning[:, days],
                (hidden & batch.known[:, : batch.days])[:, days],
            )
            scores.add((model.name, *condition), ratios)
            if model.name != "random":
                recovered[model.name] = [
                    filled_in(past, guess) for past, guess in zip(masked, fill, strict=True)
                ]

    panels: dict[str, np.ndarray] = {}
    for model in models:
        if not (stage := model.forecaster):
            continue
        for method, inputs in _inputs(model, models, masked, recovered):
            if stage.role == "joint":
                chance = outputs[model.name][:, stage.traits.filled :]
            elif hidden.any():
                chance = run_stage(stage, inputs)
            else:
                if model.name not in batch.clean:
                    batch.clean[model.name] = run_stage(stage, masked)
                chance = batch.clean[model.name]
            scores.add((method, *condition), forecast_ratios(stage, chance, batch))
            known = batch.known[:, batch.days]
            scores.pools[method, *condition].add(
                chance[:, 0][known], batch.burning[:, batch.days][known]
            )
            panels[method] = chance[example or 0, 0]
    if example is not None and condition[1] in (0.8, 1):
        scores.examples[f"{condition[0]} {condition[1]:g}"] = _example(
            batch, example, models, masked, recovered, panels
        )


def _inputs(
    model: Model, models: Sequence[Model], masked: list, recovered: dict[str, list]
) -> Iterator[tuple[str, list]]:
    """A forecaster that cannot take unseen pixels gets them as 0, and as each reconstruction."""
    assert model.forecaster
    if model.forecaster.traits.takes_unseen:
        yield model.name, masked
        return
    yield f"{model.name}, masked", masked
    for other in models:
        if (
            other.reconstructor
            and other.name != "random"
            and (other is model or not model.reconstructor)
        ):
            yield (
                f"{model.name}, recovered" + f" by {other.name}" * (other is not model),
                recovered.get(other.name, masked),
            )


def _example(
    batch: Batch, n: int, models: Sequence[Model], masked: list, recovered: dict, forecasts: dict
) -> dict[str, np.ndarray]:
    panels = {"last day": batch.past[n]["active_fire"][-1], "masked": masked[n]["active_fire"][-1]}
    for name in list(recovered)[:1]:
        panels[f"recovered by {name}"] = recovered[name][n]["active_fire"][-1]
    model = next(model for model in models if model.forecaster)
    assert model.forecaster
    own = [method for method in forecasts if method.partition(", ")[0] == model.name][:2]
    panels |= {f"forecast: {method}": forecasts[method] for method in own}
    clean = run_stage(model.forecaster, batch.past[n : n + 1])[0, model.forecaster.traits.filled]
    return panels | {
        f"forecast: {model.name}, clean": clean,
        "next day": batch.windows[n]["active_fire"][batch.days],
    }
