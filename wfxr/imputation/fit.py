"""Train an ensemble over splits of the years."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr
from dask.base import tokenize
from torch import Tensor

from wfxr.cube.space.grid import Grid
from wfxr.errors import CubeError, ModelError
from wfxr.imputation.challenge import fitting_thresholds
from wfxr.imputation.imputer import NETWORKS, Imputer, checked_thresholds
from wfxr.imputation.monthly import as_records, record_covariates
from wfxr.imputation.record import Record, fit_scaling
from wfxr.io.staging import LocalPath
from wfxr.scheduling import Progress
from wfxr.training.recipe import Recipe, amended
from wfxr.training.task import TrainingTask

VALIDATION_MASKS = 3  # for each validation month


def train(
    records: xr.Dataset,
    model: str = "neighbours",
    *,
    size: str = "small",
    members: int | None = None,
    covariates: Sequence[str] | None = None,
    thresholds: Sequence[Sequence[float]] | None = None,
    recipe: Recipe | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    run_dir: LocalPath | None = None,
    progress: Progress | None = None,
) -> Imputer:
    """Train an imputer on the values that were seen.

    Args:
        records: What `wfxr.open_records` returns.
        model: `neighbours`, or the paper's `cmiwae`.
        size: `small`, or for `cmiwae` also `paper`.
        members: Networks in the ensemble. Each keeps the weights that score best on values
            hidden anew in its two validation years.
        covariates: The variables to read. By default, all.
        thresholds: For `cnt` and for `ba`, in place of the challenge's.
        recipe: The optimiser's settings. By default, those of `model` and `size`.
        max_steps: Replaces the recipe's, for each member.
        seed: Replaces the recipe's. On a CPU, the same seed gives the same model.
        device: Replaces the recipe's: `cpu`, `cuda`, `cuda:N` or `mps`.
        settings: Replace the size's arguments to the network, such as `observation="lognormal"`.
        run_dir: Where to keep logs and checkpoints. The same call again resumes from there.
        progress: Called with the members done, and all members.
    """
    from wfxr.training.loop import run  # Lightning takes seconds to import

    if model not in NETWORKS:
        raise ModelError(f"There is no imputer {model!r}; there are {', '.join(NETWORKS)}.")
    if size not in (sizes := NETWORKS[model].sizes):
        raise ModelError(f"{model} comes in the sizes {', '.join(sizes)}, not {size!r}.")
    recipe = recipe or NETWORKS[model].recipes[size]
    recipe = amended(recipe, max_steps=max_steps, seed=seed, device=device)
    ds = as_records(records)
    scaling = fit_scaling(ds, record_covariates(ds) if covariates is None else covariates)
    record = Record.of(ds, scaling)
    chosen = {**sizes[size], **_coupling(record, model), **(settings or {})}
    edges = fitting_thresholds(record.values) if thresholds is None else thresholds
    blank = Imputer(model, chosen, Grid.of(ds), scaling, checked_thresholds(edges))
    splits = year_splits(record, members or NETWORKS[model].members[size], recipe.seed)
    networks = []
    for number, years in enumerate(splits):
        if progress:
            progress(number, len(splits))
        own = replace(recipe, seed=1000 * recipe.seed + number, devices=1)
        torch.manual_seed(own.seed)
        networks.append(blank.build())
        folder = run_dir and Path(run_dir, f"member_{number}")
        run(_task(networks[-1], record, years, own.seed, chosen), own, folder, progress=False)
    cells = "simulated cells" if "simulated" in ds.attrs else "cells"
    summary = f"{record.region.sum():,} {cells}, {record.years.min()} to {record.years.max()}"
    provenance = {"summary": summary, "years": len(record.seen_years), "validation_years": splits}
    return replace(blank, networks=networks, trained_on=provenance)


def year_splits(record: Record, count: int, seed: int) -> list[list[int]]:
    """Each member's validation years. None validates twice until all have had their turn."""
    years = record.seen_years
    if len(years) < 3:
        raise CubeError(f"Training needs values of at least 3 years, but there are {len(years)}.")
    rng, each = np.random.default_rng(seed), 2 if len(years) >= 8 else 1
    turns = np.concatenate([rng.permutation(years)[len(years) % each :] for _ in range(count)])
    return np.sort(turns.reshape(-1, each)[:count]).tolist()


@dataclass(frozen=True)
class Months:
    """Samples of (inputs, month, visible values, values hidden anew), in shuffled rounds."""

    record: Record
    steps: np.ndarray
    network: Any  # its class, which says what it reads
    seed: int
    training: bool

    def __getitem__(self, number: int) -> tuple[np.ndarray, ...]:
        turn, place = divmod(number, len(self.steps))
        step = np.random.default_rng([self.seed, turn]).permutation(self.steps)[place]
        rng, values = np.random.default_rng([self.seed, turn, place + 1]), self.record.values[step]
        hidden = self.record.rehide(step, rng) & (self.network.rehides or not self.training)
        visible = np.where(hidden, np.nan, values)
        x = self.network.inputs(self.record, step, visible, rng if self.training else None)
        return x, np.array(self.record.months[step] % 12), visible, np.where(hidden, values, np.nan)


def _task(network: Any, record: Record, years: list[int], seed: int, settings: Any) -> TrainingTask:
    seen, held_out = ~np.isnan(record.values).all((1, 2, 3)), np.isin(record.years, years)
    training = Months(record, np.flatnonzero(seen & ~held_out), type(network), seed, True)
    validation = Months(record, np.flatnonzero(seen & held_out), type(network), seed, False)
    data = tokenize(record.values, record.covariates)
    facts = data, years, settings, network.observation.thresholds.tolist()
    check = partial(_score, network)
    epoch, checks = len(training.steps), VALIDATION_MASKS * len(validation.steps)
    return TrainingTask(network, network.loss, check, training, validation, epoch, checks, facts)


def _score(network: Any, x: Tensor, month: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
    cdf, _ = network.predict(x, month, visible, quick=True)
    return network.observation.score(cdf, hidden).sum() / (~hidden.isnan()).sum().clamp(min=1)


def _coupling(record: Record, model: str) -> dict[str, bool]:
    """Some records have fires too small to have an area."""
    cnt, ba = record.values.swapaxes(0, 1)
    odd = ((cnt == 0) & (ba > 0)) | ((cnt > 0) & (ba == 0))
    if odd.any() and model == "cmiwae":
        cause = f"cmiwae assumes that cnt is 0 exactly where ba is, but {odd.sum():,} rows differ"
        raise CubeError(f"{cause}. The model neighbours does not assume it.")
    return {"coupled": False} if odd.any() else {}
