"""The paper's benchmark: crop, corrupt, reconstruct, forecast, all on the same masks."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
import xarray as xr

from wfxr.cube.clock import times_of
from wfxr.cube.fire import LazyCube
from wfxr.cube.hiding.masks import check_eta
from wfxr.cube.windows.crops import HISTORY, SCENARIOS, scenario_index
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError, ModelError, check_choice
from wfxr.evaluation import batches, metrics
from wfxr.evaluation.batches import LEADS, NEW_AFTER_DAYS, Batch, Remembered
from wfxr.evaluation.scores import Scores
from wfxr.inference.checks import check_fit
from wfxr.inference.tiles import Tiled
from wfxr.models.baselines import BASELINES
from wfxr.models.contract import WINDOW_PIXELS, Predictor, Question, Request, answering
from wfxr.models.devices import resolve, torch_threads
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.pipeline import Pipeline, fill_last
from wfxr.models.stage import Stage
from wfxr.scheduling import Progress
from wfxr.sources.collections import Data, open_fires
from wfxr.training.splits import seen_before
from wfxr.training.windows import Windows

Condition = tuple[str, float]  # a kind of mask, and eta
PAPER_MASKS, ETAS = ("pixel", "block"), [n / 10 for n in range(9)]
CONDITIONS = [(kind, eta) for kind in PAPER_MASKS for eta in ETAS]
BATCH_WINDOWS = 8


def evaluate(
    data: Data,
    models: ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike] = "default",
    *,
    conditions: Sequence[Condition] = CONDITIONS,
    size: int = WINDOW_PIXELS,
    max_windows: int | None = None,
    allow_trained: bool = False,
    seed: int = 0,
    device: str | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Score models beside the baselines, over (model, kind, eta, subset, metric).

    Args:
        data: Whatever `open_fires` takes.
        models: Each is scored on its own, and each forecaster on each reconstructor's output.
            A dict gives them names, so that two seeds of one architecture can be told apart.
        conditions: Pairs of a kind of mask and eta, the share hidden. The default is the paper's.
            The kinds are `pixel`, `block`, `block_on_fire`, `cloud` and `last_day`.
        size: A window's side in pixels.
        max_windows: Score only so many windows, drawn at random.
        allow_trained: Score a model even on fires that it was trained or validated on.
        seed: Of the masks.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.
        progress: Is told the windows done, and their total.

    Returns:
        `value` with its deviation over windows (`std`), its 95% bootstrap interval over fires
        (`low`, `high`; NaN for one fire), its paired `gain` over dilation or the blurred history,
        and the counts of `windows` and `fires`. `window_value` has each window's own scores.

    Examples:
        >>> scores = wfxr.evaluate(wfxr.simulate(days=6, size=64), conditions=[("pixel", 0.3)])
        >>> scores.model.values.tolist()
        ['default', 'random', 'dilation', 'persistence', 'blur']
    """
    check_conditions(conditions, size)
    if isinstance(models, Mapping):
        loaded = [replace(load_model(model), name=str(name)) for name, model in models.items()]
    else:
        loaded = list(map(load_model, models if isinstance(models, list | tuple) else [models]))
    fires, loaded = open_fires(data), [model.on(device) for model in loaded]
    if not allow_trained:
        refuse_trained(fires, loaded)
    scores = Scores()
    windows = windows_for(fires, loaded, max_windows, seed, size)
    score_windows(scores, windows, loaded, conditions, seed=seed, progress=progress)
    return scores.to_dataset()


def check_conditions(conditions: Sequence[Condition], size: int) -> None:
    if not conditions or size < 1:
        raise InputError("Give a size above 0, and at least one condition, such as ('pixel', 0).")
    for kind, eta in conditions:
        check_choice("kind of mask", kind, batches.MASK_KINDS)
        check_eta(eta)


def refuse_trained(fires: Sequence[LazyCube], models: Sequence[Model]) -> None:
    for model in models:
        footprints = [fire for stage in model.stages for fire in stage.trained_on.get("fires", ())]
        if seen := seen_before(fires, footprints):
            raise ModelError(
                f"The model {model.name} was trained or validated on {len(seen)} of these fires, "
                f"such as {seen[0]}. Choose others, as with --year, or pass --allow-trained "
                "(allow_trained=True)."
            )


def windows_for(
    fires: Sequence[LazyCube],
    models: Sequence[Model],
    most: int | None,
    seed: int,
    size: int = WINDOW_PIXELS,
) -> Windows:
    """The paper's windows: one for each day that has five before it."""
    names, history = ["active_fire"], NEW_AFTER_DAYS
    for model in models:
        if not model.daily_stages:
            raise ModelError(f"{model.name} gives only outlooks. wfxr.evaluate_outlooks scores it.")
        for stage in model.stages:
            check_fit(fires[0].cube(), stage.reads, model.name)
            names += stage.reads.variables
            history = max(history, stage.reads.days)
    windows = Windows(fires, names, history=history, leads=LEADS, size=size, placement="centroid")
    index = windows.index[windows.index["day"] >= HISTORY]
    if index.empty or (most is not None and most < 1):
        needed = f"a whole day after {HISTORY} others"
        raise InputError(f"There is nothing to score: that needs {needed}.")
    count = min(most or len(index), len(index))
    return windows.subset(index.sample(count, random_state=seed).sort_index())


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
    conditions = [(kind, float(eta)) for kind, eta in conditions]
    names = [model.name for model in models]
    if len(set(names)) < len(names):
        cause = f"Models are told apart by name, and these share one: {', '.join(names)}"
        raise ModelError(f"{cause}. Give a dict of models by name.")
    models = [*models, *(load_model(name).on("cpu") for name in BASELINES if name not in names)]
    if any(fire.attrs.get("simulated") for fire in windows.fires):
        scores.attrs["simulated"] = "by wfxr.simulate"
    scores.attrs["size"] = windows.size
    most_fire, cores = -1, torch.get_num_threads()
    is_on_cpu = all(resolve(stage.device) == "cpu" for model in models for stage in model.stages)
    # Small batches keep more cores busy side by side than one after another.
    threads = min(cores, len(conditions)) if is_on_cpu else 1
    for start in range(0, len(windows), BATCH_WINDOWS):
        index = windows.index[start : start + BATCH_WINDOWS]
        rng = np.random.default_rng([seed, start])
        read = [windows.read(n, rng.integers(-shift, shift + 1, 2).tolist()) for n in index.index]
        batch = Batch(read, windows.history, (seed, start))
        fires = [f"{windows.fires[n].year}/{windows.fires[n].name}" for n in index["fire"]]
        recent = batch.burning[:, : batch.days][:, -HISTORY:].sum(axis=(1, 2, 3))
        burns = batch.burning[:, batch.days].sum(metrics.MAP)
        scenario = np.take(SCENARIOS, scenario_index(recent > 0, burns > 0))
        days = times_of([window.issued for window in read])
        facts = {"fire": fires, "time": days, "scenario": scenario, "recent": recent}
        scores.windows.append(pd.DataFrame(facts))
        # The example is the window with the most fire both on the last day and on the target day.
        active = np.minimum(burns, batch.burning[:, batch.days - 1].sum(metrics.MAP))
        example = int(active.argmax()) if active.max() > most_fire else None
        most_fire = max(most_fire, active.max())
        with torch_threads(cores // threads), ThreadPoolExecutor(threads) as pool:
            for part in pool.map(partial(_scored, batch, models, example), conditions):
                scores.extend(part)
        if progress:
            progress(start + len(index), len(windows))


def _scored(
    batch: Batch, models: Sequence[Model], example: int | None, condition: Condition
) -> Scores:
    scores, hidden = Scores(), batch.mask(*condition)
    masked = [past.hide(mask) for past, mask in zip(batch.past, hidden, strict=True)]
    request, days = Request((), seed=batch.keys[0]), slice(batch.days - HISTORY, batch.days)
    shared = {stage: Remembered(stage, batch.shape[-1]) for m in models for stage in m.stages}
    recovered = {}
    for model in models:
        if (stage := model.reconstructor) and hidden.any():
            recovered[model.name] = fill = fill_last(shared[stage], masked, HISTORY, request)
            scored = (hidden & batch.known[:, : batch.days])[:, days]
            ratios = batches.fill_ratios(stage, fill, batch.burning[:, days], scored)
            scores.add((model.name, *condition), ratios)

    forecasts: dict[str, np.ndarray] = {}
    for model in models:
        for method, predictor in _methods(model, models, shared):
            assert model.forecaster
            if hidden.any():
                probability = _forecast(predictor, masked, request.seed)
            elif method in batch.clean:
                probability = batch.clean[method]
            else:
                probability = batch.clean[method] = _forecast(predictor, masked, request.seed)
            ratios = batches.forecast_ratios(model.forecaster, probability, batch)
            scores.add((method, *condition), ratios)
            known, burned = batch.known[:, batch.days], batch.burning[:, batch.days]
            scores.pools[method, *condition].add(probability[:, 0][known], burned[known])
            forecasts[method] = probability[example or 0, 0]
    if example is not None and condition[1] in (0.8, 1):
        panels = _example(batch, example, models, masked, recovered, forecasts)
        scores.examples[f"{condition[0]} {condition[1]:g}"] = panels
    return scores


def _forecast(predictor: Predictor, windows: Sequence[Window], seed: int = 0) -> np.ndarray:
    return predictor.predict(windows, Request(answering(Question.DAY, predictor.gives), seed=seed))


def _methods(
    model: Model, models: Sequence[Model], shared: Mapping[Stage, Remembered]
) -> Iterator[tuple[str, Predictor]]:
    """A forecaster that cannot take unseen pixels gets them as 0, and as each reconstruction:
    both its probabilities and its binary maps.
    """
    if (stage := model.forecaster) is None:
        return
    if stage.reads.takes_unseen:
        pipeline = model.fills_first and model.reconstructor
        yield (
            model.name,
            Pipeline(shared[pipeline], shared[stage].runner) if pipeline else shared[stage],
        )
        return
    yield f"{model.name}, masked", shared[stage]
    for other in [model] if model.reconstructor else models:
        if other.reconstructor and other.name != "random":
            by = "" if other is model else f" by {other.name}"
            name, filler = f"{model.name}, recovered{by}", shared[other.reconstructor]
            yield name, Pipeline(filler, shared[stage].runner)
            if other.name not in BASELINES:  # whose maps are binary as they are
                yield f"{name}, binary", Pipeline(filler.binary(), shared[stage].runner)


def _example(
    batch: Batch,
    n: int,
    models: Sequence[Model],
    masked: Sequence[Window],
    recovered: Mapping[str, np.ndarray],
    forecasts: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    panels = {"last day": batch.past[n]["active_fire"][-1], "masked": masked[n]["active_fire"][-1]}
    for name in [name for name in recovered if name != "random"][:1]:
        panels[f"recovered by {name}"] = recovered[name][n, -1]
    model = next(model for model in models if model.forecaster)
    own = [method for method in forecasts if method.partition(", ")[0] == model.name][:2]
    panels |= {f"forecast: {method}": forecasts[method] for method in own}
    clean = _forecast(model.predictor(Tiled), [batch.past[n]])
    panels[f"forecast: {model.name}, clean"] = clean[0, 0]
    return panels | {"next day": batch.windows[n]["active_fire"][batch.days]}
