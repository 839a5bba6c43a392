"""What the training loop needs to know of a network and its data."""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from wfxr.models.behaviour import code_of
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

    def identity(self, *more: Any) -> str:
        """A digest of the starting weights, the data, the network's code and what that computes."""
        facts = self.facts, code_of(self.network), self._first_step(), __version__, more
        digest = hashlib.sha256(repr(facts).encode())
        for weights in self.network.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        for samples in (self.training, self.validation):
            for number in range(16):
                digest.update(b"".join(part.tobytes() for part in samples[number]))
        return digest.hexdigest()[:12]

    def _first_step(self) -> list[str]:
        """The loss and the size of its gradient, to a few digits. The network is left as it was."""
        before = copy.deepcopy(self.network.state_dict())
        weights = [each for each in self.network.parameters() if each.requires_grad]
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            loss = self.loss(*default_collate([self.training[number] for number in range(2)]))
            slopes = torch.autograd.grad(loss, weights, materialize_grads=True)
        self.network.load_state_dict(before)
        return [f"{value:.3g}" for value in (loss.detach(), nn.utils.get_total_norm(slopes))]
