"""The outlook network: the hazard that unburned ground burns, in each span up to a horizon.

Within 4.5 km of the front the hazard comes from a gated U-Net. Beside that, each part of the front
throws fire in an ellipse, whose strength, length and drift the U-Net chooses.

The U-Net never sees the wind. What the wind does is built in, and can only raise the hazard. So is
what built-up ground does, which can only lower it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.windows.window import Window
from wfxr.models import outlook_inputs, runs
from wfxr.models.contract import Output, Reads, horizons
from wfxr.models.gated import CELL, count_by_quad
from wfxr.models.outlook_inputs import CHANNELS, COUNT, NEAR, PHYSICS, SPANS
from wfxr.models.paper.blocks import conv
from wfxr.models.registry import register_stage
from wfxr.models.runs import QUAD, SpreadKernels, logit_of_hazard
from wfxr.models.spreading import NearField, SpreadingStage, SpreadingUNet

SIZES = {"small": {"widths": [32, 48, 64, 64], "down": [2, 2, 2, 2], "up": [2, 2, 2]}}
# What every network is now trained with. The defaults of these settings are for files without them.
TRAINED_WITH = {
    "carries_on": True,
    "light_wind": 0.6,
    "town_rate": 0.9,
    "dense_share": 0.7,
    "speck_share": 1,
}
LIGHT_WIND_M_S = 7  # up to which the training fires show what the wind does
GALE_M_S, STALL_KM = 15, 5  # in such a wind, a town holds fire back in full only so far in


class ResidualStack(nn.Module):
    """Blocks of two convolutions, which keep all features at zero outside the support."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.ModuleList(conv(width, width) for _ in range(depth // 2))
        self.second = nn.ModuleList(conv(width, width) for _ in range(depth // 2))

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        in_place = not torch.is_grad_enabled()
        x = x.mul_(gate) if in_place else x * gate
        for first, second in zip(self.first, self.second, strict=True):
            change = second(F.silu(first(F.silu(x)), inplace=in_place).mul_(gate))
            x = torch.addcmul(x, change, gate, out=x if in_place else None)
        return x


class OutlookNetwork(SpreadingUNet):
    filled = leads = 0

    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        history: int = 7,
        context_days: int = 1,
        support_from: Sequence[int] = (3, 20),  # pixels of front, for 1 and 2 cells of support
        limits: Sequence[int] = (80, 96, 128, 144),  # pixels that a run can go, by horizon
        full_size: int = 20,  # pixels of front, from which runs have their whole limit
        calm_share: float = 0.7,
        doubling_speed: float = 4.5,  # m/s
        carries_on: bool = False,  # see `outlook_inputs.encode`
        light_wind: float = 1,  # the share of a speed up to `LIGHT_WIND_M_S` that a fire feels
        town_rate: float = 0,  # at which the hazard falls, by the km into built-up ground
        dense_share: float = 1,  # of what is left, that dense ground keeps
        least_power: float = 0.3,  # with which the hazard near the front follows the rate of spread
        floor: float = 2e-5,  # the least probability within range of a run
        speck_share: float = 0.35,  # of its hazard, that a speck keeps
        speck_sizes: Sequence[int] = (8, 40),  # pixels: a speck, and a fire that keeps it all
    ) -> None:
        stem = nn.Conv2d(COUNT - PHYSICS + channels * context_days, widths[0], 1)
        super().__init__(stem, 2 * SPANS + 1, widths, down, up, NEAR, ResidualStack)
        self.history, self.context_days = history, context_days
        self.support_from, self.limits, self.full_size = support_from, limits, full_size
        self.calm_share, self.doubling_speed = calm_share, doubling_speed
        self.speck_share, self.speck_sizes = speck_share, speck_sizes
        self.light_wind, self.town_rate, self.dense_share = light_wind, town_rate, dense_share
        self.least_power, self.floor = least_power, floor
        self.halo = CELL * (self.receptive_cells + len(support_from) + 1)
        self.kernel_head = nn.Sequential(
            nn.Linear(widths[2] + widths[0], widths[2]),
            nn.SiLU(),
            nn.Linear(widths[2], 2 * SPANS + 2),
        )
        self.rim = nn.Parameter(torch.zeros(widths[0], 1, 1))
        # What a wind that is not known does on average: to the near hazard, and to a run's length.
        self.unknown_wind = nn.Parameter(torch.zeros(2))
        if not self.rim.is_meta:
            with torch.no_grad():  # fire is sparse, and would start out drowned by the rest
                self.stem.weight[:, : CHANNELS["scans"].stop - PHYSICS] *= 3
                self.head.bias[SPANS:] = -1  # type: ignore[index]
                self.kernel_head[-1].bias[:SPANS] = -5  # type: ignore[operator]

    def forward(self, x: Tensor) -> Tensor:
        """Logits by horizon, over whole windows."""
        speed = torch.hypot(x[:, CHANNELS["south"]], x[:, CHANNELS["east"]])
        km, is_dense = x[:, CHANNELS["built_up"]].split(1, dim=1)
        share = self.town_share(km, is_dense, speed)
        return logit_of_hazard(self.hazard(self.near(x)).cumsum(dim=1) * share)

    def town_share(self, km: Tensor, is_dense: Tensor, speed: Tensor) -> Tensor:
        """Of the hazard by each horizon, so far into built-up ground, with the wind's speed as
        (batch, span, ...). A gale carries fire through the first kilometres, but no deeper.
        """
        gale = _ramp(speed.cummax(dim=1).values, LIGHT_WIND_M_S, GALE_M_S)
        felt_km = torch.lerp(km, km * (km / STALL_KM).clamp(max=1) ** 2, gale)
        return (-self.town_rate * felt_km).exp() * torch.where(is_dense > 0, self.dense_share, 1)

    def near(self, x: Tensor, within: Tensor | None = None) -> NearField:
        front = x[:, CHANNELS["front"]].contiguous()
        if within is not None:
            front = front * F.interpolate(within, scale_factor=CELL)
        counts = count_by_quad(front)
        support = self.support(counts) if within is None else within
        start = _pointwise(self.stem, x[:, PHYSICS:])
        if within is None:  # fire can come from beyond a window, as it cannot from off the support
            edge = F.pad(torch.zeros_like(front[:1, :, 1:-1, 1:-1]), (1, 1, 1, 1), value=1)
            start = start + (self.rim * edge).to(start.dtype)
        levels = self.levels(start, support)
        maps = _pointwise(self.head, F.silu(levels[0])).float().contiguous()
        base, power, resistance = maps.split([SPANS, SPANS, 1], dim=1)

        # Both fade out with distance and towards the support's edge, so that neither leaves a step.
        nearness = x[:, CHANNELS["nearness"]].contiguous()
        padded = F.pad(support, (1, 1, 1, 1), value=float(within is None))
        inner = F.interpolate(padded, scale_factor=CELL, mode="bilinear")
        gate = F.interpolate(support, scale_factor=CELL)
        inner = (2 * inner[..., CELL:-CELL, CELL:-CELL] - 1).clamp(min=0) * gate
        power = self.least_power + power.sigmoid()
        hazard = F.softplus(base) * (power * self._log_rate(x)).exp()
        hazard = hazard * (inner * _ramp(nearness, 0, 0.5))
        resistance = resistance.sigmoid() * (inner * _ramp(nearness, 0.15, 0.65))
        return NearField(hazard, resistance, self._kernels(x, counts, levels), gate, levels[0])

    def _log_rate(self, x: Tensor) -> Tensor:
        """Of spread away from the fire, over that in still air. A backing fire gains nothing."""
        unknown = F.softplus(self.unknown_wind[0] - 1)
        south, east, away = (x[:, CHANNELS[k]].contiguous() for k in ("south", "east", "away"))
        speed = torch.hypot(south, east)
        downwind = (south * away[:, :1] + east * away[:, 1:]) / speed.clamp(min=1e-9)
        gain = runs.head_gain(self._felt(speed), self.doubling_speed) * ((1 + downwind) / 2) ** 2
        return torch.where(speed > 0, gain.log1p(), unknown)

    def _felt(self, speed: Tensor) -> Tensor:
        """A front that has just run already shows a light wind. A gale counts in full."""
        return speed - (1 - self.light_wind) * speed.clamp(max=LIGHT_WIND_M_S)

    def _kernels(self, x: Tensor, counts: Tensor, levels: list[Tensor]) -> SpreadKernels:
        """The quads of the front, unless they are specks."""
        share = F.interpolate(self.run_share(counts), scale_factor=2)[:, 0]
        batch, row, col = ((counts[:, 0] > 0) & (share > 0)).nonzero().T
        features = F.avg_pool2d(levels[0], QUAD)[batch, :, row, col], levels[2][batch, :, row, col]
        chosen = self.kernel_head(torch.cat(features, dim=1)).float()
        strength, length, drift = chosen.split([SPANS, SPANS, 2], dim=1)
        south, east = (x[batch, CHANNELS[k], QUAD * row, QUAD * col] for k in ("south", "east"))
        speed = torch.hypot(south, east)
        stretch = runs.eccentricity(self._felt(speed), self.doubling_speed) / speed.clamp(min=1e-9)
        length = 2 + 14 * (length - 1.5).sigmoid()
        strength = F.softplus(strength) * (4 / length) ** 2
        length = length * torch.where(speed > 0, 1, 1 + F.softplus(self.unknown_wind[1] - 1))
        limit = share[batch, row, col, None] * x.new_tensor(self.limits)
        drift = 0.7 * drift / (1 + drift.square().sum(dim=1, keepdim=True)).sqrt()
        return SpreadKernels(
            batch, row, col, strength, length, limit, stretch * south, stretch * east, drift
        )


def _pointwise(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """A 1 x 1 convolution as a product of matrices, which on one thread is quicker."""
    return F.linear(x.movedim(1, -1), layer.weight.flatten(1), layer.bias).movedim(-1, 1)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    """A smooth step from 0 at `low` to 1 at `high`."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share.square() * (3 - 2 * share)


class OutlookStage(SpreadingStage):
    network: OutlookNetwork
    role = "outlook"
    own_variables = outlook_inputs.VARIABLES
    own_channels = COUNT
    piece_cells = 65
    encodes_by_pixel = False

    @property
    def reads(self) -> Reads:
        return replace(super().reads, by_fire=True)

    @property
    def halo_cells(self) -> int:
        return self.network.receptive_cells

    @property
    def gives(self) -> tuple[Output, ...]:
        return horizons(HORIZONS)

    @property
    def knows_towns(self) -> bool:
        """Whether built-up ground is built into its network."""
        return bool(self.network.town_rate)

    def encode(self, history: Window) -> np.ndarray:
        carries_on = bool(self.settings.get("carries_on"))
        x = outlook_inputs.encode(history, self.inputs - COUNT, carries_on=carries_on)
        if self.features:
            x[COUNT:] = self.context(history)
        return x

    def front(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        rows = outlook_inputs.front_rows(window)
        row, col = np.concatenate([[own.row, own.col] for own in rows], axis=1)
        _, first = np.unique(row * 2**32 + col, return_index=True)
        return row[first], col[first]

    def share_kept(self, pixels: np.ndarray) -> np.ndarray:
        """Of the hazard of fires that burned so many pixels in three days. A network that saw few
        specks, as those of 0.4.0 did, expects too much of them.
        """
        sizes, least = np.log(self.network.speck_sizes), self.network.speck_share
        return np.interp(np.log(pixels.clip(min=1)), sizes, [least, 1])

    def loss_weights(self, x: Tensor) -> Tensor:
        """Specks are drawn rarely and have little to lose, yet a briefing adds up thousands."""
        front = x[:, CHANNELS["front"].start].sum(dim=(1, 2))[:, None, None, None]
        return 1 + 4 / (1 + front / 8)


register_stage("outlook", OutlookStage, SIZES)(OutlookNetwork)
