"""What each kind of network is trained to lower. A target of NaN is not scored."""

import torch
from torch import Tensor
from torch.nn import functional as F

from wfxr.models.stage import Stage

FOCAL_ALPHA, FOCAL_GAMMA = 0.75, 2.0


def pixel_losses(logits: Tensor, target: Tensor, *, focal: bool) -> Tensor:
    """Cross-entropy, or the focal loss -alpha_t (1 - p_t)^gamma log p_t (Lin et al., 2017)."""
    scored = target.isfinite() & (logits != -torch.inf)
    logits, target = logits.float().where(scored, 0), target.nan_to_num()
    losses = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    if focal:
        weight = FOCAL_ALPHA * target + (1 - FOCAL_ALPHA) * (1 - target)
        losses = weight * (logits.sigmoid() - target).abs() ** FOCAL_GAMMA * losses
    return losses * scored


def batch_loss(stage: Stage, x: Tensor, target: Tensor) -> Tensor:
    """The loss a window, summed over its pixels so that a KL term keeps its weight."""
    penalty = x.new_zeros(())
    if loss_terms := getattr(stage.network, "loss_terms", None):
        logits, target, penalty = loss_terms(x, target)
    else:
        logits = stage.logits(x)
    losses = pixel_losses(logits, target, focal=stage.traits.focal) * stage.loss_weights(x)
    return (losses.sum() + penalty) / len(x)
