"""What the training loop needs to know of a network and its data."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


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
        """A digest of the starting weights, the network's code and the data."""
        code = [
            (c.co_code, c.co_names, [k for k in c.co_consts if isinstance(k, int | float)])
            for c in (module.forward.__code__ for module in self.network.modules())
        ]
        digest = hashlib.sha256(repr((self.facts, code, more)).encode())
        for weights in self.network.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        for samples in (self.training, self.validation):
            for number in range(16):
                digest.update(b"".join(part.tobytes() for part in samples[number]))
        return digest.hexdigest()[:12]
