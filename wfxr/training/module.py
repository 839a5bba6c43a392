"""The Lightning module that trains any network."""

import os
import time
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from wfxr.models.stage import channels_last
from wfxr.training.optimisers import optimise
from wfxr.training.recipe import Recipe
from wfxr.training.samples import EpochSampler
from wfxr.training.task import TrainingTask


class TrainingModule(lightning.LightningModule):
    def __init__(self, task: TrainingTask, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        layout = torch.channels_last if recipe.channels_last else torch.contiguous_format
        self.network = task.network.train().to(memory_format=layout)  # type: ignore[call-overload]
        self.loss = torch.compile(task.loss) if recipe.compile else task.loss
        self.devices = recipe.devices or max(torch.cuda.device_count(), 1)
        self.samples_per_step = recipe.batch_size * self.devices
        if recipe.max_steps:
            epochs = min(recipe.epochs, max(recipe.max_steps // 10, 1))
            self.steps_per_epoch = recipe.max_steps // epochs
        else:
            epochs = recipe.epochs
            self.steps_per_epoch = -(-task.epoch_size // self.samples_per_step)
        self.steps = epochs * self.steps_per_epoch
        self.busy = self.waiting = self.clock = 0.0

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        loss = self.loss(*batch)
        self.log("train_loss", loss, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True)
        return loss

    def validation_step(self, batch: tuple[Tensor, ...]) -> None:
        loss = self.task.check(*batch)
        self.log("validation_loss", loss, prog_bar=True, sync_dist=True)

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

    def train_dataloader(self) -> DataLoader:
        # Counted in steps, since Lightning's count of epochs can slip when it resumes.
        sampler = EpochSampler(
            self.steps_per_epoch * self.samples_per_step,
            lambda: self.global_step * self.samples_per_step,
            self.global_rank,
            self.devices,
        )
        return self._loader(self.task.training, sampler)

    def val_dataloader(self) -> DataLoader:
        length = min(self.task.validation_size, self.recipe.validation_windows)
        numbers = range(self.global_rank, length, self.trainer.world_size)
        return self._loader(self.task.validation, numbers)

    def _loader(self, samples: Any, numbers: Any) -> DataLoader:
        spare = min(((os.cpu_count() or 1) - 1) // self.trainer.num_devices, 8)
        workers = spare if self.recipe.workers is None else self.recipe.workers
        return DataLoader(
            samples,
            self.recipe.batch_size,
            sampler=numbers,
            collate_fn=_collate_channels_last if self.recipe.channels_last else None,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self.device.type == "cuda",
            generator=torch.Generator(),  # leaves the global one to the network
        )

    def _lap(self) -> float:
        before, self.clock = self.clock, time.perf_counter()
        return self.clock - before


def _collate_channels_last(samples: list) -> tuple[Tensor, ...]:
    """In the loader's workers, so that the training process does not wait for it."""
    x, *rest = default_collate(samples)
    return channels_last(x), *rest
