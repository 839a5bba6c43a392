"""Optimisers and their schedules."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from wfxr.training.recipe import Recipe


def optimise(
    weights: Sequence[Tensor], recipe: Recipe, steps: int
) -> tuple[torch.optim.Optimizer, LRScheduler]:
    weights = [each for each in weights if each.requires_grad]
    peak, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "one-cycle":  # CMIWAE's: from 1/25 of the rate, up, and down to 1/100
        adam = torch.optim.AdamW(weights, peak, betas=(0.95, 0.99), eps=1e-5, weight_decay=decay)
        cycle: Any = {"pct_start": 0.25, "div_factor": 25, "final_div_factor": 4}
        return adam, OneCycleLR(adam, peak, max(steps, 8), **cycle)
    if recipe.optimiser == "muon":
        hidden = [w for w in weights if w.ndim > 1 and min(len(w), w[0].numel()) >= 16]
        rest = [w for w in weights if not any(w is other for other in hidden)]
        optimiser: torch.optim.Optimizer = Muon(hidden, rest, lr=peak, weight_decay=decay)
    else:
        optimiser = torch.optim.AdamW(weights, peak, weight_decay=decay)

    def rate(step: int) -> float:
        warmup = min((step + 1) / (min(recipe.warmup_steps, steps // 10) + 1), 1)
        return warmup * (1 + math.cos(math.pi * step / steps)) / 2

    return optimiser, LambdaLR(optimiser, rate)


class Muon(torch.optim.AdamW):
    """Steps hidden layers along their orthogonalised momentum (Jordan et al., 2024), scaled to
    AdamW's step size, and all other parameters by AdamW. Torch's own takes no convolutions.
    """

    def __init__(self, hidden: list[Tensor], rest: Iterable[Tensor], **options: Any) -> None:
        super().__init__([{"params": list(rest)}, {"params": hidden}], **options)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        with torch.no_grad():
            for weights in (each for each in group["params"] if each.grad is not None):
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
    x = x.hardshrink(1e-9)  # a dead unit's momentum fades into denormal numbers, which are slow
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.T if tall else x
