"""The paper's benchmark: crop, corrupt, reconstruct, forecast, with every model on the same masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
import xarray as xr

from wfxr.cube import masks
from wfxr.cube.crops import HISTORY, scenario_index
from wfxr.cube.features import Arrays
from wfxr.cube.fire import Fire
from wfxr.errors import InputError, ModelError
from wfxr.evaluation import metrics
from wfxr.evaluation.scores import Ratio, Scores
from wfxr.evaluation.splits import seen_before
from wfxr.inference.checks import check_fit
from wfxr.io.collections import Data, open_fires
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.stage import TILE, Stage
from wfxr.scheduling import Progress
from wfxr.training.occlusion import hide
from wfxr.training.windows import Windows

Condition = tuple[str, float]  # pixel, block, cloud or last_day; and eta
CONDITIONS = [(kind, n / 10) for kind in ("pixel", "block") for n in range(9)]
BASELINES = ("random", "dilation", "persistence", "blur")
PAST, AHEAD = 10, 3  # days in a window, unless a model needs more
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
        read = [windows.read(n, rng.integers(-shift, shift + 1, 2)) for n in index.index]
        batch = _Batch(read, windows.history, (seed, start))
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


@dataclass
class _Batch:
    windows: list[dict[str, np.ndarray]]
    days: int  # of history
    keys: tuple[int, int]

    def __post_init__(self) -> None:
        fire = np.stack([window["active_fire"] for window in self.windows])
        self.burning = fire == 1
        self.known = np.isfinite(fire) & np.stack([window["whole"] for window in self.windows])
        self.past = [{name: a[: self.days] for name, a in w.items()} for w in self.windows]
        self.shape = len(self.windows), self.days, TILE, TILE
        self.clean: dict[str, np.ndarray] = {}  # each forecaster's output with nothing hidden

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.keys, stream])

    @cached_property
    def block_order(self) -> np.ndarray:
        rng, frames = self.rng(1), range(self.shape[0] * self.days)
        return np.reshape([masks.block_order((TILE, TILE), 1, rng) for _ in frames], self.shape)

    def mask(self, kind: str, eta: float) -> np.ndarray:
        if kind == "pixel":
            return self.rng(0).random(self.shape, "float32") < eta
        if kind == "block":
            return self.block_order < eta
        if kind == "cloud":
            frames = range(self.shape[0] * self.days)
            return np.reshape(
                [masks.mask("cloud", eta, (*self.keys, n), (TILE, TILE)) for n in frames],
                self.shape,
            )
        if kind == "last_day":
            return np.broadcast_to(
                np.arange(self.days)[:, None, None] == self.days - 1, self.shape
            ) & (eta > 0)
        raise InputError(f"The kind of mask is pixel, block, cloud or last_day, not {kind!r}.")


def _score_condition(
    scores: Scores,
    batch: _Batch,
    models: Sequence[Model],
    condition: Condition,
    example: int | None,
) -> None:
    hidden = batch.mask(*condition)
    masked = [hide(past, mask) for past, mask in zip(batch.past, hidden, strict=True)]
    outputs = {
        m.name: _run(m.forecaster, masked)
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
                else _fill(stage, masked, batch)
            )
            days = slice(batch.days - min(fill.shape[1], HISTORY), batch.days)
            ratios = _fill_ratios(
                stage,
                fill[:, -HISTORY:],
                batch.burning[:, days],
                (hidden & batch.known[:, : batch.days])[:, days],
            )
            scores.add((model.name, *condition), ratios)
            if model.name != "random":
                recovered[model.name] = [
                    _filled(past, guess) for past, guess in zip(masked, fill, strict=True)
                ]

    panels: dict[str, np.ndarray] = {}
    for model in models:
        if not (stage := model.forecaster):
            continue
        for method, inputs in _inputs(model, models, masked, recovered):
            if stage.role == "joint":
                chance = outputs[model.name][:, stage.traits.filled :]
            elif hidden.any():
                chance = _run(stage, inputs)
            else:
                if model.name not in batch.clean:
                    batch.clean[model.name] = _run(stage, masked)
                chance = batch.clean[model.name]
            scores.add((method, *condition), _forecast_ratios(stage, chance, batch))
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


def _run(stage: Stage, pasts: Sequence[Arrays]) -> np.ndarray:
    days = stage.traits.history
    return stage.predict(
        np.stack([stage.encode({k: a[-days:] for k, a in p.items()}) for p in pasts])
    )


def _fill(stage: Stage, pasts: Sequence[Arrays], batch: _Batch) -> np.ndarray:
    """The last five days, each on its own."""
    days = range(batch.days - HISTORY, batch.days)
    frames = [{k: a[: day + 1][-1:] for k, a in past.items()} for past in pasts for day in days]
    x = np.stack([stage.encode(frame) for frame in frames])
    noise = (
        batch.rng(2).random((len(x), 2, TILE, TILE), "float32")
        if stage.traits.always_samples
        else None
    )
    return stage.predict(x, noise).reshape(len(pasts), HISTORY, TILE, TILE)


def _filled(past: Arrays, guess: np.ndarray) -> Arrays:
    fire = past["active_fire"].copy()
    np.copyto(fire[-len(guess) :], guess, where=np.isnan(fire[-len(guess) :]))
    return {**past, "active_fire": fire}


def _raw_half(stage: Stage) -> np.ndarray:
    """For each output, the probability at which the uncalibrated network says 0.5."""
    return stage.calibrate(torch.zeros(stage.traits.filled + stage.traits.leads, 1, 1)).numpy()


def _fill_ratios(
    stage: Stage, chance: np.ndarray, truth: np.ndarray, hidden: np.ndarray
) -> dict[str, Ratio]:
    guess, with_fire = chance >= stage.threshold, (truth & hidden).any(metrics.MAP)
    half = _raw_half(stage)[: stage.traits.filled][-HISTORY:]
    scored = hidden.any(metrics.MAP)
    wrong, negatives = metrics.false_positives(guess, truth, hidden)
    return {
        "dice": ((metrics.dice(guess, truth, hidden) * with_fire).sum(1), with_fire.sum(1)),
        "dice_paper": ((metrics.dice(chance > half, truth, hidden) * scored).sum(1), scored.sum(1)),
        "fill_fpr": (wrong.sum(1), negatives.sum(1)),
    }


def _forecast_ratios(stage: Stage, chance: np.ndarray, batch: _Batch) -> dict[str, Ratio]:
    def mean_ap(lead: int, where: np.ndarray | bool = True) -> Ratio:
        day = batch.days + lead
        # A model that forecasts one day is held to that forecast on later days too.
        parts = (
            chance[:, min(lead, chance.shape[1] - 1)],
            batch.burning[:, day],
            batch.known[:, day] & where,
        )
        each = np.array(
            [metrics.average_precision(p[w], t[w]) for p, t, w in zip(*parts, strict=True)]
        )
        return np.nan_to_num(each), np.isfinite(each)

    known = batch.known[:, batch.days]
    truth, tomorrow = batch.burning[:, batch.days] & known, chance[:, 0] * known
    burned, pixels = truth.sum(metrics.MAP), known.sum(metrics.MAP)
    return {
        "ap": mean_ap(0),
        "ap_new": mean_ap(0, ~batch.burning[:, batch.days - PAST : batch.days].any(axis=1)),
        "ap_day2": mean_ap(1),
        "ap_day3": mean_ap(2),
        "fpr": metrics.false_positives(
            tomorrow > _raw_half(stage)[stage.traits.filled], truth, known
        ),
        "expected_over_burned": (tomorrow.sum(metrics.MAP), burned),
        "brier": (((tomorrow - truth) ** 2).sum(metrics.MAP), pixels),
        "base_rate": (burned, pixels),
    }


def _example(
    batch: _Batch, n: int, models: Sequence[Model], masked: list, recovered: dict, forecasts: dict
) -> dict[str, np.ndarray]:
    panels = {"last day": batch.past[n]["active_fire"][-1], "masked": masked[n]["active_fire"][-1]}
    for name in list(recovered)[:1]:
        panels[f"recovered by {name}"] = recovered[name][n]["active_fire"][-1]
    model = next(model for model in models if model.forecaster)
    assert model.forecaster
    own = [method for method in forecasts if method.partition(", ")[0] == model.name][:2]
    panels |= {f"forecast: {method}": forecasts[method] for method in own}
    clean = _run(model.forecaster, batch.past[n : n + 1])[0, model.forecaster.traits.filled]
    return panels | {
        f"forecast: {model.name}, clean": clean,
        "next day": batch.windows[n]["active_fire"][batch.days],
    }
