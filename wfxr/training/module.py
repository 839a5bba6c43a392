"""The Lightning module that trains any network."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler, default_collate
from torchmetrics.classification import BinaryAveragePrecision

from wfxr.models.devices import quickest_layout
from wfxr.training.hardware import device_count, loader
from wfxr.training.optimisers import optimise
from wfxr.training.recipe import Recipe
from wfxr.training.task import TrainingTask


class TrainingModule(lightning.LightningModule):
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
        sampler = EpochSampler(
            self.steps_per_epoch * self.samples_per_step,
            lambda: self.global_step * self.samples_per_step,
            self.global_rank,
            self.trainer.world_size,
        )
        return self._loader(self.task.training, sampler)

    def val_dataloader(self) -> DataLoader:
        count = min(self.task.validation_size, self.recipe.validation_windows)
        numbers = range(self.global_rank, count, self.trainer.world_size)
        return self._loader(self.task.validation, numbers)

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
        collate = collate_channels_last if self.recipe.channels_last else default_collate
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


def collate_channels_last(samples: list) -> tuple[Tensor, ...]:
    """The inputs are copied once: into the layout that the network wants, and from a worker
    straight into memory that the training process shares.
    """
    x = default_collate([torch.as_tensor(sample[0]).movedim(-3, -1) for sample in samples])
    return x.movedim(-1, -3), *default_collate([sample[1:] for sample in samples])
