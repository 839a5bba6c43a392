"""Run a task in Lightning, from its last checkpoint if it has one."""

import logging
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import pandas as pd
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler, default_collate
from torchmetrics.classification import BinaryAveragePrecision

from wfxr.io.staging import LocalPath, staged
from wfxr.models.devices import quickest_layout
from wfxr.plot.charts import loss_curves
from wfxr.training.hardware import device_count, loader, trainer_options
from wfxr.training.optimisers import optimise
from wfxr.training.recipe import Recipe
from wfxr.training.task import TrainingTask

FIRST_STEP = "first_step.txt"
ROUNDING = 2e-5  # the share by which processors may differ on a loss or a gradient
HALVES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}  # what layers then compute in
log = logging.getLogger(__name__)


def run(task: TrainingTask, recipe: Recipe, run_dir: LocalPath | None, *, progress: bool) -> None:
    """Leave the best weights in the network, and `history.csv` and `loss.png` in `run_dir`."""
    with tempfile.TemporaryDirectory() as scratch:
        _run(TrainingModule(task, recipe), Path(run_dir or scratch), progress)
    task.network.cpu().eval()


class TrainingModule(lightning.LightningModule):
    """A task and its recipe, as Lightning takes them."""

    def __init__(self, task: TrainingTask, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        layout = quickest_layout(task.network) if recipe.channels_last else torch.preserve_format
        self.network = task.network.train().to(memory_format=layout)  # type: ignore[call-overload]
        self.loss = task.loss
        self.ap = BinaryAveragePrecision(torch.linspace(-12, 6, 512).sigmoid(), validate_args=False)
        self.samples_per_step = recipe.batch_size * device_count(recipe)
        if recipe.max_steps:
            epochs = min(recipe.epochs, max(recipe.max_steps // 10, 1))
            self.steps_per_epoch = recipe.max_steps // epochs
        else:
            epochs = recipe.epochs
            self.steps_per_epoch = -(-task.epoch_size // self.samples_per_step)
        self.steps = epochs * self.steps_per_epoch
        self.busy = self.waiting = self.clock = 0.0

    def setup(self, stage: str) -> None:
        if self.recipe.compile:  # in each process, since a compiled function does not pickle
            self.loss = torch.compile(self.task.loss)

    def train_dataloader(self) -> DataLoader:
        """Sample n is always the same, so a run resumes exactly. They are counted by the step,
        since Lightning's count of epochs can slip when it resumes.
        """
        step, processes = self.samples_per_step, self.trainer.world_size
        length = self.steps_per_epoch * step
        sampler = EpochSampler(length, lambda: self.global_step * step, self.global_rank, processes)
        return self._loader(self.task.training, sampler)

    def val_dataloader(self) -> DataLoader:
        count = min(self.task.validation_size, self.recipe.validation_windows)
        numbers = range(self.global_rank, count, self.trainer.world_size)
        return self._loader(self.task.validation, numbers)

    def on_after_batch_transfer(self, batch: Any, _: int) -> Any:
        """Samples are halved only for the journey. Autocast decides what is computed in 16 bits."""
        return [part.float() for part in batch] if self.task.may_halve else batch

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        loss = self.loss(*batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True)
        return loss

    def validation_step(self, batch: tuple[Tensor, ...]) -> None:
        loss = self.task.check(*batch)
        self.log("validation_loss", loss, prog_bar=True, sync_dist=True)
        if self.recipe.keep_best == "ap":
            assert self.task.logits
            x, target = batch
            known = target.isfinite()
            self.ap.update(self.task.logits(x).sigmoid()[known], target[known].long())
            self.log("validation_ap", self.ap, prog_bar=True)

    def on_train_epoch_start(self) -> None:
        # Dropout and latent draws then do not depend on where a run was resumed.
        torch.manual_seed(hash((self.recipe.seed, self.global_step, self.global_rank)))
        self.busy, self.waiting, self.clock = 0.0, 0.0, time.perf_counter()

    def on_validation_epoch_start(self) -> None:
        torch.manual_seed(self.recipe.seed)

    def on_train_batch_start(self, *_: Any) -> None:
        self.waiting += self._lap()

    def on_train_batch_end(self, *_: Any) -> None:
        self.busy += self._lap()

    def on_train_epoch_end(self) -> None:
        if not (seconds := self.waiting + self.busy):  # the epoch that a checkpoint ended on
            return
        samples = self.steps_per_epoch * self.samples_per_step
        speed = {"samples_per_second": samples / seconds, "waiting_share": self.waiting / seconds}
        self.log_dict(speed, sync_dist=True)

    def configure_optimizers(self) -> Any:
        optimiser, schedule = optimise(list(self.network.parameters()), self.recipe, self.steps)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def _loader(self, samples: Dataset, numbers: Sampler[int] | range) -> DataLoader:
        dtype = HALVES.get(self.trainer.precision) if self.task.may_halve else None
        collate = partial(collated, dtype=dtype, channels_last=self.recipe.channels_last)
        # A generator of its own leaves the global one to the network.
        options = {"sampler": numbers, "collate_fn": collate, "generator": torch.Generator()}
        return loader(samples, self.recipe.batch_size, self.recipe.workers, self.trainer, **options)

    def _lap(self) -> float:
        before, self.clock = self.clock, time.perf_counter()
        return self.clock - before


@dataclass(frozen=True)
class EpochSampler(Sampler[int]):
    """An epoch: the next `length` samples, dealt out among the processes."""

    length: int
    samples_done: Callable[[], int]
    rank: int = 0
    processes: int = 1

    def __len__(self) -> int:
        return self.length // self.processes

    def __iter__(self) -> Iterator[int]:
        start = self.samples_done()
        yield from range(start + self.rank, start + self.length, self.processes)


def collated(samples: list, *, dtype: torch.dtype | None, channels_last: bool) -> Any:
    """A batch, in `dtype` if there is one. One copy puts the inputs into the layout that the
    network wants, and from a worker straight into memory that the training process shares.
    """
    samples = [[torch.as_tensor(part, dtype=dtype) for part in sample] for sample in samples]
    if not channels_last:
        return default_collate(samples)
    x = default_collate([sample[0].movedim(-3, -1) for sample in samples])
    return x.movedim(-1, -3), *default_collate([sample[1:] for sample in samples])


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
