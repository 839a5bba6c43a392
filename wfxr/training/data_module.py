"""Loaders of windows, for Lightning."""

from __future__ import annotations

from typing import Any

import lightning
from torch.utils.data import DataLoader, Dataset

from wfxr.sources.collections import Data, open_fires
from wfxr.training.dataset import WindowDataset
from wfxr.training.hardware import loader
from wfxr.training.splits import split_by_ground


class WindowDataModule(lightning.LightningDataModule):
    """Training and validation loaders, for a `lightning.Trainer` of one's own.

    Args:
        training: A `WindowDataset`.
        validation: Another, with the first's statistics.
        batch_size: For each device.
        workers: Loader processes. By default, one for each spare core.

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
            options: For both `WindowDataset`s. Only the one for training is augmented. Under mixed
                precision, `dtype=torch.bfloat16` halves what the loaders send.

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
        return loader(self.training, self.batch_size, self.workers, self.trainer, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return loader(self.validation, self.batch_size, self.workers, self.trainer)
