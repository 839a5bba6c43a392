"""Muon for convolutions. Torch's own takes matrices only."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.AdamW):
    """Steps hidden layers along their orthogonalised momentum (Jordan et al., 2024), scaled to
    AdamW's step size, and all other parameters by AdamW.
    """

    def __init__(self, hidden: list[Tensor], rest: Iterable[Tensor], **options: Any) -> None:
        super().__init__([{"params": list(rest)}, {"params": hidden}], **options)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        with torch.no_grad():
            for weights in group["params"]:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                self.state[weights].setdefault("step", torch.zeros(()))  # AdamW's loader wants it
                momentum.lerp_(weights.grad, 0.05)
                direction = _orthogonalise(weights.grad.lerp(momentum, 0.95).flatten(1))
                size = 0.2 * max(direction.shape) ** 0.5
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(direction.reshape(weights.shape), alpha=group["lr"] * size)
                weights.grad = None  # so that AdamW passes it by
        super().step()
        return loss


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which take all singular values close to 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.T if tall else x
