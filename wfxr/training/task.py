"""What the training loop needs to know of a network and its data."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from wfxr.models.container import checksum
from wfxr.models.devices import torch_threads
from wfxr.models.stage import layer_settings
from wfxr.training.recipe import Recipe, deciding
from wfxr.version import __version__


@dataclass(frozen=True)
class TrainingTask:
    network: nn.Module
    loss: Callable[..., Tensor]  # of a batch's tensors
    check: Callable[..., Tensor]  # the same on validation; the weights with the lowest are kept
    training: Any  # gives a tuple of arrays for any number, and always the same
    validation: Any
    epoch_size: int  # samples
    validation_size: int
    facts: Any  # all else that decides the result
    logits: Callable[[Tensor], Tensor] | None = None  # of a batch's inputs, to keep the best AP
    may_halve: bool = False  # whether 16 bits are enough for samples, where precision is mixed

    def digest(self, recipe: Recipe) -> str:
        """A digest of the recipe, the data, and the layers with their starting weights."""
        facts = self.facts, deciding(recipe), layer_settings(self.network), __version__
        digest = hashlib.sha256(repr((facts, checksum(self.network.state_dict()))).encode())
        for samples in (self.training, self.validation):
            for number in range(16):
                digest.update(b"".join(part.tobytes() for part in samples[number]))
        return digest.hexdigest()[:12]

    def first_step(self) -> np.ndarray:
        """The loss of a seeded training step, then the size of each parameter's gradient.

        An edit to the network's code or to its loss changes these. It is left as it was.
        """
        before = copy.deepcopy(self.network.state_dict())
        weights = [each for each in self.network.parameters() if each.requires_grad]
        # On one thread, as sums that are split among threads round differently.
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), torch_threads(1):
            torch.default_generator.manual_seed(0)
            loss = self.loss(*default_collate([self.training[number] for number in range(2)]))
            slopes = torch.autograd.grad(loss, weights, materialize_grads=True)
        self.network.load_state_dict(before)
        return np.nan_to_num([loss.item(), *(slope.norm().item() for slope in slopes)])
