"""A network from a user's own loop, which reads what a `WindowDataset` gave it."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from wfxr.cube.windows.features import encode_frames
from wfxr.cube.windows.window import Window
from wfxr.errors import ModelError
from wfxr.models.contract import Reads
from wfxr.models.stage import Forecaster


class WindowForecaster(Forecaster):
    """A forecaster whose last two channels on each day are visibility and visible fire."""

    fire_channels = 2

    @property
    def reads(self) -> Reads:
        return replace(super().reads, takes_unseen=True)

    def encode(self, history: Window) -> np.ndarray:
        return encode_frames(self.features, history).swapaxes(0, 1)

    def description(self) -> dict[str, Any]:
        raise ModelError(
            f"{self.architecture} is a network of your own loop, which wfxr cannot build again. "
            "Save its state_dict and windows.save_statistics, and call as_model on those later."
        )

    def logits(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        return super().logits(x.contiguous(), noise)  # as in a loader's batch, so that `view` works
