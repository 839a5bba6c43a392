"""Run a task in Lightning, from its last checkpoint if it has one."""

import logging
import os
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import pandas as pd
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger

from wfxr.io.staging import staged
from wfxr.plot.charts import loss_curves
from wfxr.training.hardware import trainer_options
from wfxr.training.module import TrainingModule
from wfxr.training.recipe import Recipe
from wfxr.training.task import TrainingTask

FIRST_STEP = "first_step.txt"
ROUNDING = 2e-5  # the share by which processors may differ on a loss or a gradient
log = logging.getLogger(__name__)


def run(
    task: TrainingTask, recipe: Recipe, run_dir: str | os.PathLike[str] | None, *, progress: bool
) -> None:
    """Leave the best weights in the network, and `history.csv` and `loss.png` in `run_dir`."""
    with tempfile.TemporaryDirectory() as scratch:
        _run(TrainingModule(task, recipe), Path(run_dir or scratch), progress)
    task.network.cpu().eval()


def _run(module: TrainingModule, run_dir: Path, progress: bool) -> None:
    folder = _folder_of(module.task, module.recipe, run_dir)
    last, finished = folder / "last.ckpt", folder / "finished"
    if finished.exists():
        log.warning("Nothing is trained: this very run finished earlier, in %s.", folder)
    else:
        if last.exists():
            log.warning("Resuming this very run from %s.", last)
        with _quiet_lightning():
            trainer = _trainer(module, folder, progress)
            trainer.fit(module, ckpt_path=last if last.exists() else None, weights_only=True)
        finished.touch()
    module.load_state_dict(torch.load(folder / "best.ckpt", "cpu", weights_only=True)["state_dict"])
    logs = pd.concat(map(pd.read_csv, sorted(folder.glob("version_*/metrics.csv"))))
    history = logs.groupby("step", as_index=False).last().drop(columns="epoch")
    history.to_csv(run_dir / "history.csv", index=False)
    loss_curves(history).savefig(run_dir / "loss.png")


def _folder_of(task: TrainingTask, recipe: Recipe, run_dir: Path) -> Path:
    """The folder of this very run, so that another run's checkpoint is never resumed.

    Runs with one digest are told apart by their first step. That is compared, not hashed, since
    its last digits depend on the processor.
    """
    digest, step = task.digest(recipe), task.first_step()
    for record in run_dir.glob(f"{digest}-*/{FIRST_STEP}"):
        if np.allclose(step, np.loadtxt(record), ROUNDING, ROUNDING * np.median(step)):
            return record.parent
    folder = run_dir / f"{digest}-{uuid.uuid4().hex[:6]}"
    with staged(folder / FIRST_STEP, overwrite=False) as draft:
        np.savetxt(draft, step)
    return folder


def _trainer(module: TrainingModule, folder: Path, progress: bool) -> lightning.Trainer:
    recipe = module.recipe
    score, mode = f"validation_{recipe.keep_best}", "max" if recipe.keep_best == "ap" else "min"
    saving: dict[str, Any] = {"save_on_train_epoch_end": True, "enable_version_counter": False}
    hooks = [
        callbacks.EarlyStopping(score, patience=recipe.patience, mode=mode, strict=False),
        callbacks.ModelCheckpoint(folder, "best", monitor=score, mode=mode, **saving),
        callbacks.ModelCheckpoint(folder, "last", **saving),
    ]
    if progress:  # Lightning's own choice of bar counts up to epoch -2 in a run set in steps
        hooks.append(callbacks.TQDMProgressBar())
    return lightning.Trainer(
        **trainer_options(recipe),
        max_epochs=-1,
        max_steps=module.steps,
        callbacks=hooks,
        logger=CSVLogger(folder, name=""),
        enable_progress_bar=progress,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hold back Lightning's tips and its notes on hardware."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logger.setLevel(level)
