"""The joint network's head for reconstruction: one small network, shared by the filled days.

A hidden pixel is told mostly by its neighbours on the same day. Shared weights learn that from
five times the examples, and leave the U-Net's few channels to the forecast.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.models.joint_inputs import CHANNELS
from wfxr.models.paper.blocks import conv, head

FILLED = 5  # days
STEPS = 6  # of fire: the two of the day, of the day after and of the day before
CONTEXT = 6  # maps that the U-Net gives for each day


class Filler(nn.Module):
    def __init__(self, features: int, width: int, leak: float) -> None:
        super().__init__()
        self.leak = leak
        self.context = nn.Conv2d(features, FILLED * CONTEXT, 1)
        inputs = STEPS + 3 + 1 + CONTEXT  # with three days' unseen pixels, and the support
        self.first, self.second = conv(inputs, width), conv(width, width)
        self.head = head(width, 1)
        with torch.no_grad():  # fire is sparse, and would start out drowned by the rest
            self.first.weight[:, :STEPS] *= 4

    def forward(self, x: Tensor, features: Tensor, gate: Tensor) -> Tensor:
        """Logits, (batch, day, y, x), from the last day back."""
        fire, unseen = x[:, CHANNELS["fire"]], x[:, CHANNELS["unseen"]]
        last_two_days = (unseen[:, 0:4:2] + unseen[:, 1:4:2]) / 2
        # The last day has no day after it; the first has all earlier fire as its day before.
        blank = torch.zeros_like(gate)
        fire = torch.cat([blank, blank, fire, fire[:, -1:]], dim=1)
        unseen = torch.cat([blank + 1, last_two_days, unseen[:, 4:]], dim=1)
        by_day = [  # each (batch, day, y, x, channel)
            fire.unfold(1, STEPS, 2),
            unseen.unfold(1, 3, 1),
            gate[..., None].expand(-1, FILLED, -1, -1, 1),
            self.context(features).unflatten(1, (FILLED, CONTEXT)).movedim(2, -1),
        ]
        # The days join the batch: (batch * day, channel, y, x).
        days = torch.cat(by_day, dim=-1).flatten(0, 1).movedim(-1, 1)
        gate = gate.repeat_interleave(FILLED, dim=0)
        hidden = F.leaky_relu_(self.first(days.mul_(gate)).mul_(gate), self.leak)
        hidden = hidden + F.leaky_relu_(self.second(hidden), self.leak)
        return self.head(hidden).reshape(len(x), FILLED, *x.shape[-2:]).float()
