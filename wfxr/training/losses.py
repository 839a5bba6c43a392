"""What each kind of network is trained to lower. A target of NaN is not scored."""

import torch
from torch import Tensor
from torch.nn import functional as F

from wfxr.models.stage import Stage

FILL_WEIGHT, LATER_LEAD_WEIGHT = 0.4, 0.15  # of the joint model's outputs, beside tomorrow's 1


def pixel_losses(
    logits: Tensor, target: Tensor, *, focal: bool, alpha: float = 0.75, gamma: float = 2.0
) -> Tensor:
    """Cross-entropy, or the focal loss -alpha_t (1 - p_t)^gamma log p_t (Lin et al., 2017)."""
    scored = target.isfinite() & (logits != -torch.inf)
    logits, target = logits.float().where(scored, 0), target.nan_to_num()
    losses = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    if focal:
        weight = alpha * target + (1 - alpha) * (1 - target)
        losses = weight * (logits.sigmoid() - target).abs() ** gamma * losses
    return losses * scored


def batch_loss(stage: Stage, x: Tensor, target: Tensor) -> Tensor:
    """The loss a window, summed over its pixels so that a KL term keeps its weight."""
    penalty = x.new_zeros(())
    if teach := getattr(stage.network, "teach", None):
        logits, target, penalty = teach(x, target)
    else:
        logits = stage.logits(x)
    losses = pixel_losses(logits, target, focal=stage.traits.focal).sum(dim=(2, 3))
    if stage.role == "joint":
        traits = stage.traits
        weights = [FILL_WEIGHT] * traits.filled + [1] + [LATER_LEAD_WEIGHT] * (traits.leads - 1)
        # Large fires would drown small ones. A weight that depends on the input alone leaves
        # the loss proper, and so the probabilities honest.
        seen_fire = x[:, traits.history - traits.filled : traits.history].sum(dim=(1, 2, 3))
        losses = losses * x.new_tensor(weights) * (1 + seen_fire[:, None] / 30) ** -0.5
    return (losses.sum() + penalty) / len(x)
