"""Train a model from fires to a calibrated result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.utils.data import Subset

from wfxr.cube.fire import LazyCube
from wfxr.errors import ModelError, check_choice
from wfxr.io.staging import LocalPath
from wfxr.models.contract import WINDOW_PIXELS
from wfxr.models.devices import resolve
from wfxr.models.files import ModelLike, load_model
from wfxr.models.model import Model
from wfxr.models.outlook import TRAINED_WITH
from wfxr.models.registry import architecture
from wfxr.models.stage import Stage
from wfxr.models.windowed import check_outlook_size
from wfxr.sources.collections import Data, open_fires
from wfxr.sources.detections.wildfires import BRIEF_BURNS
from wfxr.training import statistics
from wfxr.training.calibration import calibrated
from wfxr.training.loop import run
from wfxr.training.losses import batch_loss
from wfxr.training.outlook_samples import Anchors, OutlookSamples
from wfxr.training.recipe import PAPER, SMALL, Placement, Recipe, amended, deciding
from wfxr.training.samples import Samples, StageSamples, training_windows
from wfxr.training.splits import record_of, split_by_ground
from wfxr.training.task import TrainingTask
from wfxr.training.windows import Windows

# The architectures that `default` is made of, and the settings that each is always trained with.
# Their names are also their roles. Learning the outlook too would cost `joint` skill by the day.
HALVES_OF_DEFAULT: dict[str, dict[str, Any]] = {
    "joint": {"outlook": False, "knows_water": True},
    "outlook": TRAINED_WITH,
}


def train(
    data: Data,
    model: str,
    *,
    size: str = "small",
    validation: Data | None = None,
    variables: Sequence[str] | None = None,
    start_from: ModelLike | None = None,
    reconstructor: ModelLike | None = None,
    recipe: Recipe | None = None,
    max_steps: int | None = None,
    placement: Placement | None = None,
    augment: bool | None = None,
    seed: int | None = None,
    device: str | None = None,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    run_dir: LocalPath | None = None,
    progress: bool = True,
) -> Model:
    """Train and calibrate a registered architecture, on every GPU there is.

    Args:
        data: Whatever `open_fires` takes.
        model: The architecture's name.
        size: `small`, or `paper` for the paper's network and optimiser.
        validation: Fires for early stopping and calibration. By default, 15% of `data`, on
            ground of their own.
        variables: The covariates and fields of weather to read. By default, all the covariates
            that the fires share.
        start_from: A model whose weights to start from. A joint one can learn new variables.
        reconstructor: For a forecaster that cannot take holes: most windows are masked and then
            filled by this model, so that it learns from what it will be given.
        recipe: The optimiser's settings. By default, those of `size`.
        max_steps: Replaces the recipe's.
        placement: Replaces the recipe's: `front`, `tiles`, or `centroid` for the paper's windows.
        augment: Replaces the recipe's: whether windows are shifted, flipped and turned.
        seed: Replaces the recipe's. On a CPU, the same seed gives the same model.
        device: Replaces the recipe's: `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: Replaces the recipe's number of loader processes.
        settings: Replace the size's arguments to the network.
        run_dir: Where to keep logs and checkpoints. The same call again resumes from there.
        progress: Show progress bars.

    Returns:
        The model, with the weights that did best on the validation fires.

    Examples:
        >>> fires = [wfxr.simulate(seed, days=6, size=32) for seed in range(2)]
        >>> model = wfxr.train(fires, "maskvit", variables=[], max_steps=1, progress=False)
        >>> model.reconstructor.architecture
        'maskvit'
    """
    spec = architecture(model)
    if size not in spec.sizes:
        raise ModelError(f"{model} comes in the sizes {', '.join(spec.sizes)}, not {size!r}.")
    own = getattr(spec.network, "default_recipe", {})
    recipe = recipe or replace(PAPER if size == "paper" else SMALL, **own)
    recipe = amended(recipe, max_steps=max_steps, seed=seed, device=device, workers=workers)
    recipe = amended(recipe, placement=placement, augment=augment)
    resolve(recipe.device)
    is_outlook = spec.stage.role == "outlook"
    fires = open_fires(data, brief_burns=BRIEF_BURNS, by_tile=is_outlook)
    if validation:
        held_out = open_fires(validation, by_tile=is_outlook)
    else:
        fires, held_out = split_by_ground(fires)

    base = None if start_from is None else _base(start_from, model)
    settings = {**(base.settings if base else spec.sizes[size]), **(settings or {})}
    spec = architecture(base.architecture) if base else spec
    kept = base.features if base else spec.stage.own_features
    features = statistics.fitted(fires, variables, kept)
    statistics.check_covariates(held_out, features)
    torch.manual_seed(recipe.seed)
    stage = spec.build(settings | HALVES_OF_DEFAULT.get(spec.name, {}), features)
    stage = replace(stage, pixel_size=statistics.pixel_size([*fires, *held_out]))
    if not list(stage.network.parameters()):
        raise ModelError(f"{model} has nothing to learn; use it by name.")
    if base:
        _inherit(stage, base)
    elif load_pretrained := getattr(stage.network, "load_pretrained", None):
        load_pretrained()
    stage = replace(stage, trained_on=_provenance(fires, held_out, recipe, base))

    first = None if reconstructor is None else _first_stage(reconstructor, stage, fires)
    if is_outlook:
        task, to_calibrate_on = _outlook_task(stage, fires, held_out, recipe)
    else:
        task, to_calibrate_on = _daily_task(stage, fires, held_out, recipe, first)
    run(task, recipe, run_dir, progress=progress)
    stage = calibrated(replace(stage, device=recipe.device), to_calibrate_on)
    others = _other_half(stage, start_from) if spec.name in HALVES_OF_DEFAULT else []
    return Model.of(model, replace(stage, device=None), *others)


def _other_half(stage: Stage, start_from: ModelLike | None) -> list[Stage]:
    """The stage with which one half of `default` answers all that `default` does."""
    (role,) = HALVES_OF_DEFAULT.keys() - {stage.role}
    candidates = [*load_model(start_from).stages, *load_model().stages]
    return [other for other in candidates if other.role == role][:1]


def _first_stage(source: ModelLike, stage: Stage, fires: Sequence[LazyCube]) -> Stage:
    if (first := load_model(source).reconstructor) is None or stage.reads.takes_unseen:
        raise ModelError(
            "reconstructor= takes a model that reconstructs, and is for training a forecaster that "
            "cannot take holes, such as utae."
        )
    statistics.check_covariates(fires, first.features)
    return replace(first, device="cpu")  # it runs in the loader's workers


def _daily_task(
    stage: Stage,
    fires: Sequence[LazyCube],
    held_out: Sequence[LazyCube],
    recipe: Recipe,
    first: Stage | None,
) -> tuple[TrainingTask, Subset]:
    """The task, and the samples to calibrate on.

    A few validation fires share a few spells of weather, and would move every forecast by their
    luck. So a network that works only near fire, which is small, is calibrated on all fires.
    """
    windows_of = partial(training_windows, stage=stage, first=first, placement=recipe.placement)
    windows = windows_of(fires, size=recipe.window)
    training = Samples(windows, stage, recipe.seed, recipe.augment, first)
    checking = replace(training, windows=windows_of(held_out, size=WINDOW_PIXELS), seed=0)
    fire_days = len(windows.index[["fire", "day"]].drop_duplicates())  # the paper's epoch
    places = [samples.windows.index.to_numpy().tobytes() for samples in (training, checking)]
    task = _task(training, checking, fire_days, len(checking.windows), places)
    on_all = stage.reads.near_fire
    windows = _after_whole_days(checking.windows.joined(windows) if on_all else checking.windows)
    count = min(2 * len(windows), (12 if on_all else 3) * recipe.validation_windows)
    return task, Subset(replace(checking, windows=windows), range(count))


def _outlook_task(
    stage: Stage, fires: Sequence[LazyCube], held_out: Sequence[LazyCube], recipe: Recipe
) -> tuple[TrainingTask, Subset]:
    """The task, and the samples to calibrate on, which are of all fires."""
    check_outlook_size(recipe.window)
    check_choice("placement for an outlook", recipe.placement, ["front"])
    training = OutlookSamples(Anchors.of(fires), stage, recipe.window, recipe.seed, recipe.augment)
    checking = replace(training, anchors=Anchors.of(held_out), seed=0)
    epoch, checks = training.epoch_size, checking.epoch_size
    task = _task(training, checking, epoch, checks, training.anchors.table.tobytes())
    everything = replace(checking, anchors=Anchors.of([*fires, *held_out]), seed=1)
    return task, Subset(everything, range(min(epoch, 8 * recipe.validation_windows)))


def _task(
    training: StageSamples, checking: StageSamples, epoch: int, checks: int, places: Any
) -> TrainingTask:
    stage = training.stage
    loss, facts = partial(batch_loss, stage), (Model.of("", stage).digest, stage.trained_on, places)
    task = TrainingTask(stage.network, loss, loss, training, checking, epoch, checks, facts)
    return replace(task, logits=stage.logits, may_halve=True)


def _after_whole_days(windows: Windows) -> Windows:
    """The windows whose last day is whole. Days in a gaps list often lack little, so a model
    expects too much after them, and calibrating on them would lower all other forecasts.
    """
    whole = [fire.whole_days for fire in windows.fires]
    kept = [whole[fire][day - 1] for fire, day in windows.index[["fire", "day"]].to_numpy()]
    return windows.subset(windows.index[kept]) if any(kept) else windows


def _base(source: ModelLike, model: str) -> Stage:
    """A stage of that architecture; or else, for `joint`, any joint stage."""
    loaded = load_model(source)
    for stage in loaded.stages:
        if model in (stage.architecture, stage.role):
            return stage
    held = " and ".join(stage.architecture for stage in loaded.stages)
    raise ModelError(f"{model} cannot start from {loaded.name}, which holds {held}.")


def _inherit(stage: Stage, base: Stage) -> None:
    """Copy the base's weights. New channels start at zero, so at first nothing changes."""
    weights = base.network.state_dict()
    if stage.features != base.features:
        if not stage.reads.near_fire:
            raise ModelError("Only the joint model can start from weights and add variables.")
        old = weights["stem.weight"]
        weights["stem.weight"] = torch.zeros_like(stage.network.state_dict()["stem.weight"])
        weights["stem.weight"][:, : old.shape[1]] = old
    stage.network.load_state_dict(weights)


def _provenance(
    fires: Sequence[LazyCube], held_out: Sequence[LazyCube], recipe: Recipe, base: Stage | None
) -> dict[str, Any]:
    years = sorted({fire.year for fire in fires})
    simulated = "simulated " if any(fire.attrs.get("simulated") for fire in fires) else ""
    summary = f"{len(fires):,} {simulated}fires of {', '.join(map(str, years))}"
    if {fire.name for fire in fires} == {fire.name for fire in held_out}:
        summary += ", validated on their own last days as no other ground was left"
    record = record_of([*fires, *held_out])
    if base and base.trained_on.get("fires", record["fires"]) != record["fires"]:
        summary = f"{base.trained_on['summary']}, then {summary}"
        record["fires"] = [*base.trained_on["fires"], *record["fires"]]
    return {"summary": summary, "recipe": deciding(recipe), **record}
