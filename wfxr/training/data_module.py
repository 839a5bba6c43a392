"""Loaders of windows, for Lightning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler, default_collate

from wfxr.sources.collections import Data, open_fires
from wfxr.training.dataset import WindowDataset
from wfxr.training.hardware import loader_workers
from wfxr.training.splits import split_by_ground


class WindowDataModule(lightning.LightningDataModule):
    """Training and validation loaders, for a `lightning.Trainer` of one's own.

    Args:
        training: A `WindowDataset`.
        validation: Another, with the first's statistics.
        batch_size: For each device.
        workers: Loader processes. By default, one for each spare core, up to 8.

    Examples:
        >>> fires = [wfxr.simulate(seed, days=4, size=32) for seed in range(3)]
        >>> data = wfxr.WindowDataModule.from_fires(fires, size=32, batch_size=2, workers=0)
        >>> tuple(next(iter(data.train_dataloader()))["inputs"].shape)
        (2, 5, 42, 32, 32)
    """

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        batch_size: int = 16,
        workers: int | None = None,
    ) -> None:
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.workers = batch_size, workers

    @classmethod
    def from_fires(
        cls, data: Data, *, batch_size: int = 16, workers: int | None = None, **options: Any
    ) -> WindowDataModule:
        """Set 15% of the fires aside, on ground of their own, and fit statistics to the rest.

        Args:
            data: Whatever `open_fires` takes.
            batch_size: For each device.
            workers: Loader processes.
            options: For both `WindowDataset`s. Only the one for training is augmented.

        Returns:
            The data module.

        Examples:
            >>> wfxr.WindowDataModule.from_fires(ds, variables=[]).validation.channels
            ['visibility', 'fire']
        """
        fires, held_out = split_by_ground(open_fires(data))
        options.setdefault("augment", True)
        training = WindowDataset(fires, **options)
        options.update(statistics=training.features, augment=False, seed=0)
        return cls(training, WindowDataset(held_out, **options), batch_size, workers)

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.training, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.validation)

    def _loader(self, dataset: Dataset, **options: Any) -> DataLoader:
        workers = loader_workers(self.workers, self.trainer.num_devices if self.trainer else 1)
        return DataLoader(
            dataset,
            self.batch_size,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=bool(self.trainer) and self.trainer.strategy.root_device.type == "cuda",  # type: ignore[union-attr]
            **options,
        )


class NumberedSamples(WindowDataModule):
    """For `train`, whose sample n is always the same, so that a run resumes exactly."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        batch_size: int,
        workers: int | None,
        *,
        epoch_steps: int,
        validation_size: int,
        channels_last: bool,
    ) -> None:
        super().__init__(training, validation, batch_size, workers)
        self.epoch_steps, self.validation_size = epoch_steps, validation_size
        self.collate = partial(collate, channels_last=channels_last)

    def train_dataloader(self) -> DataLoader:
        trainer: Any = self.trainer
        per_step = self.batch_size * trainer.world_size
        # Counted in steps, since Lightning's count of epochs can slip when it resumes.
        sampler = EpochSampler(
            self.epoch_steps * per_step,
            lambda: trainer.global_step * per_step,
            trainer.global_rank,
            trainer.world_size,
        )
        return self._numbered(self.training, sampler)

    def val_dataloader(self) -> DataLoader:
        trainer: Any = self.trainer
        numbers = range(trainer.global_rank, self.validation_size, trainer.world_size)
        return self._numbered(self.validation, numbers)

    def _numbered(self, samples: Dataset, numbers: Any) -> DataLoader:
        # A generator of its own leaves the global one to the network.
        return self._loader(
            samples, sampler=numbers, collate_fn=self.collate, generator=torch.Generator()
        )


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


def collate(samples: list, *, channels_last: bool = True) -> tuple[Tensor, ...]:
    """The inputs are copied once: into the layout that the network wants, and from a worker
    straight into memory that the training process shares.
    """
    if not channels_last:
        return tuple(default_collate(samples))
    x = default_collate([torch.as_tensor(sample[0]).movedim(-3, -1) for sample in samples])
    return x.movedim(-1, -3), *default_collate([sample[1:] for sample in samples])
