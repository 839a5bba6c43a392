"""The default imputer: a network that learns to fill gaps from a cell's surroundings."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.imputation.observation import Binned, settle_zero
from wfxr.imputation.record import Record
from wfxr.imputation.surroundings import CHANNELS, surroundings, weather
from wfxr.training.recipe import Recipe

RECIPE = Recipe(
    learning_rate=3e-3,
    weight_decay=0.5,
    batch_size=8,
    epochs=40,
    warmup_steps=50,
    patience=40,
    channels_last=False,
    workers=0,
)
SCORE_WEIGHT = 10  # in the loss, beside the log-likelihood


class Neighbours(nn.Module):
    tops: Tensor
    rehides = True
    sizes: ClassVar[dict[str, dict[str, Any]]] = {"small": {}}
    recipes: ClassVar = {"small": RECIPE}
    members: ClassVar = {"small": 10}

    def __init__(
        self,
        covariates: int,
        shape: tuple[int, int],
        thresholds: np.ndarray,
        *,
        width: int = 128,
        dropout: float = 0.1,
        coupled: bool = True,
    ) -> None:
        super().__init__()
        self.observation, self.coupled = Binned(thresholds), coupled
        self.month = nn.Embedding(12, 4)
        inputs = 3 * covariates + CHANNELS + 4
        first = nn.Linear(inputs, width), nn.SiLU(), nn.Dropout(dropout)
        second = nn.Linear(width, width), nn.SiLU(), nn.Dropout(dropout)
        head = nn.Linear(width, 6 + self.observation.channels)
        self.layers = nn.Sequential(*first, *second, head)
        self.shortcut = nn.Linear(inputs, 6)
        nn.init.zeros_(self.shortcut.weight)
        self.offsets = nn.Parameter(torch.zeros(thresholds.shape))
        tops = np.log1p(np.column_stack([thresholds[:, 1:], 2 * thresholds[:, -1]]))
        self.register_buffer("tops", torch.tensor(tops / tops.std(1, keepdims=True)).float(), False)

    @staticmethod
    def inputs(
        record: Record, step: int, visible: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return np.concatenate([weather(record, step), surroundings(record, step, visible, rng)])

    def forward(self, x: Tensor, month: Tensor) -> Tensor:
        """From (cell, channel) to (cell, parameter, 1, 1): each cell is a map of its own.

        The bins' logits are a heavy-tailed bump on the log scale, which the network places, plus
        corrections that it learns more slowly. Free logits alone would need far more data.
        """
        x = torch.cat([x, self.month(month)], 1)
        shape, free = self.layers(x).float().tensor_split([6], dim=1)
        zero, centre, spread = (shape + 0.3 * self.shortcut(x)).view(-1, 3, 2, 1).unbind(1)
        distance = (self.tops - 1 - centre) / (2 * (spread / 3).exp())
        bins = -5 * distance.square().log1p() + 10 * self.offsets + 0.3 * free.unflatten(1, (2, -1))
        return torch.cat([zero.flatten(1), bins.flatten(1)], 1)[..., None, None]

    def loss(self, x: Tensor, month: Tensor, visible: Tensor, hidden: Tensor) -> Tensor:
        """The negative log-likelihood of the hidden values, and the challenge's score on them."""
        item, row, col = (~hidden.isnan()).any(1).nonzero().T
        parameters = self(x[item, :, row, col], month[item])
        visible, hidden = (part[item, :, row, col, None, None] for part in (visible, hidden))
        positive, given = hidden > 0, ~hidden.isnan()
        coin = F.logsigmoid(parameters[:, :2].where(~positive, -parameters[:, :2]))
        coin = coin * given * (visible.flip(1).isnan() | (not self.coupled))
        sizes = self.observation.log_positive(parameters[:, 2:], hidden.where(positive, 1))
        score = self.observation.score(self._cdf(parameters, visible), hidden)
        return (SCORE_WEIGHT * score - coin - sizes * positive).sum() / given.sum().clamp(min=1)

    def predict(
        self, x: Tensor, month: Tensor, visible: Tensor, *, quick: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The CDFs; and a log-likelihood of 0, so that an ensemble's members count the same."""
        cells = self(x.movedim(1, -1).flatten(0, 2), month.repeat_interleave(x[0, 0].numel()))
        parameters = cells.view(len(x), *x.shape[-2:], -1).movedim(-1, 1)
        return self._cdf(parameters, visible), x.new_zeros(len(x))

    def _cdf(self, parameters: Tensor, visible: Tensor) -> Tensor:
        zero = parameters[:, :2].sigmoid()
        zero = settle_zero(zero, visible) if self.coupled else zero
        return self.observation.cdf(zero, parameters[:, 2:])
