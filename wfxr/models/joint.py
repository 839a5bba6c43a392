"""The joint network, which reconstructs and forecasts by the day.

Near the front the hazard comes from a gated U-Net; further off, from `runs`.

The U-Net is told the wind's direction but not its speed. Speed can only raise the hazard.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.models import runs
from wfxr.models.filler import FILLED, Filler
from wfxr.models.gated import CELL, GatedStack, count_by_quad
from wfxr.models.joint_inputs import CHANNELS, COUNT, SPANS
from wfxr.models.runs import QUAD, SpreadKernels, logit_of_hazard
from wfxr.models.spreading import SPAN_OF_PERIOD, NearField, SpreadingUNet

PERIODS = len(SPAN_OF_PERIOD)
ALL = slice(None)
RADIUS = 7  # pixels, within which the stem is told where the fire lies


class Joint(SpreadingUNet):
    filled, leads = FILLED, 3

    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        history: int = 10,
        context_days: int = 2,
        support_from: Sequence[int] = (3, 10, 40),  # pixels burning, for 1, 2 and 3 cells of it
        limits: Sequence[int] = (80, 96, 128, 144),  # pixels that a run can go, by horizon
        full_size: int = 20,  # pixels burning, from which runs have their whole limit
        calm_share: float = 0.7,
        doubling_speed: float = 4.5,  # m/s
        least_gain: float = 0.1,  # of the hazard near the front, with the logarithm of the speed
        least_growth: float = 0.3,  # the power of its ellipse's area with which a run grows
        floor: float = 2e-5,  # the least probability within range of a run
        leak: float = 0.1,  # the activation's slope below zero; at 0, half the units die
        filler_width: int = 16,
        outlook: bool = True,  # whether it also forecasts detections within the horizons
        knows_water: bool = False,  # whether a scene's forecast gives open water no fire
    ) -> None:
        stem = nn.Conv2d(6 + COUNT - SPANS + channels * context_days, widths[0], 1)
        super().__init__(
            stem, 2 * PERIODS + 1, widths, down, up, RADIUS, partial(GatedStack, leak=leak)
        )
        self.history, self.context_days, self.outlook = history, context_days, outlook
        self.knows_water = knows_water
        self.support_from, self.limits, self.full_size = support_from, limits, full_size
        self.calm_share, self.doubling_speed = calm_share, doubling_speed
        self.least_gain, self.least_growth, self.floor = least_gain, least_growth, floor
        self.halo = CELL * (self.receptive_cells + len(support_from) + 1)
        self.thrower = nn.Linear(widths[2] + widths[0], 3 * PERIODS)
        self.filler = Filler(widths[0], filler_width, leak)
        self.rim = nn.Parameter(torch.zeros(widths[0], 1, 1))
        if not self.rim.is_meta:
            self._initialise()

    def _initialise(self) -> None:
        with torch.no_grad():  # fire is sparse, and would start out drowned by the rest
            sparse = slice(6, 6 + CHANNELS["lateness"].stop - SPANS)
            self.stem.weight[:, sparse] *= 4
            self.stem.weight[:, sparse.stop :] /= 2
            self.head.bias[PERIODS:] = -2  # type: ignore[index]
            self.thrower.bias[:PERIODS] = -6

    def near(self, x: Tensor, within: Tensor | None = None) -> NearField:
        fire = x[:, CHANNELS["fire"]].contiguous()
        if within is not None:
            fire = fire * F.interpolate(within, scale_factor=CELL)
        counts = count_by_quad(fire)
        support = self.support(counts) if within is None else self.support(counts) * within
        gate = F.interpolate(support, scale_factor=CELL)
        # The stem reads six maps of what lies downwind, then all channels but the speeds.
        downwind, rest = self.stem.weight[:, :6], self.stem.weight[:, 6:]
        start = F.conv2d(x, F.pad(rest, (0, 0, 0, 0, SPANS, 0)), self.stem.bias)
        if windy := bool(x[:, CHANNELS["has_wind"], ::CELL, ::CELL].any()):
            start = start + F.conv2d(_downwind(fire, x), downwind)
        if within is None:  # fire can come from beyond a window, as it cannot from off the support
            start = start + self.rim * F.pad(0 * gate[..., 1:-1, 1:-1], (1, 1, 1, 1), value=1)
        levels = self.levels(start, support)
        maps = self.head(levels[0]).float()
        base, gain, resistance = maps.split([PERIODS, PERIODS, 1], dim=1)
        if windy:
            push = ((1 + x[:, CHANNELS["speed"]] / 4) / 1.5).log() * x[:, CHANNELS["has_wind"]]
            push = push.contiguous()[:, SPAN_OF_PERIOD]
            base = base + (self.least_gain + 2 * gain.sigmoid()) * push
        hazard = F.softplus(base.contiguous())
        kernels = self._kernels(x, fire, counts, levels)
        resistance = resistance.contiguous().sigmoid()
        return NearField(hazard * gate, resistance * gate, kernels, gate, levels[0])

    def fill(self, x: Tensor, near: NearField, which: Tensor | slice = ALL) -> Tensor:
        """Logits of the filled days, from the oldest, for some windows of the batch."""
        gate = near.gate[which]
        logits = self.filler(x[which], near.features[which], gate).flip(1)
        return logits.masked_fill(gate == 0, -torch.inf)

    def loss_terms(self, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Most windows have nothing to fill in, and skip that work."""
        to_fill = target[:, :FILLED].isfinite().flatten(1).any(dim=1)
        to_fill[0] = True  # several devices need every weight to have a gradient
        return self(x, to_fill), target, x.new_zeros(())

    def forward(self, x: Tensor, to_fill: Tensor | slice = ALL) -> Tensor:
        """Logits of the filled days, the days ahead, and the horizons, over whole windows."""
        near = self.near(x)
        hazard = self.hazard(near)
        within = hazard[:, :SPANS].cumsum(dim=1)
        days = [within[:, 1:2], hazard[:, SPANS:]]
        hazard = torch.cat([*days, within] if self.outlook else days, dim=1)
        filled = hazard.new_zeros(len(x), FILLED, *x.shape[-2:])
        filled[to_fill] = self.fill(x, near, to_fill)
        return torch.cat([filled, logit_of_hazard(hazard)], dim=1)

    def _kernels(
        self, x: Tensor, fire: Tensor, counts: Tensor, levels: list[Tensor]
    ) -> SpreadKernels:
        """The quads that burned in the last five days, unless they are specks."""
        share = F.interpolate(self.run_share(counts), scale_factor=2)[:, 0]
        batch, row, col = ((count_by_quad(fire[:, :-1])[:, 0] > 0) & (share > 0)).nonzero().T
        features = F.avg_pool2d(levels[0], QUAD)[batch, :, row, col], levels[2][batch, :, row, col]
        strength, length, growth = self.thrower(torch.cat(features, dim=1)).float().chunk(3, dim=1)
        wind = x[batch, :, QUAD * row, QUAD * col]
        speed, south, east = (
            wind[:, CHANNELS[name]][:, SPAN_OF_PERIOD] for name in ("speed", "south", "east")
        )
        eccentricity = runs.eccentricity(speed, self.doubling_speed)
        stretch = eccentricity / torch.hypot(south, east).clamp(1e-6)
        thinning = runs.area(eccentricity) ** ((self.least_growth - 1) * growth.sigmoid())
        limit = share[batch, row, col, None] * x.new_tensor(self.limits)[[*SPAN_OF_PERIOD]]
        length = 2 + 14 * (length - 1.5).sigmoid()
        strength = F.softplus(strength) * (4 / length) ** 2 * thinning
        drift = x.new_zeros(len(batch), 2)
        return SpreadKernels(
            batch, row, col, strength, length, limit, stretch * south, stretch * east, drift
        )


@torch.no_grad()
def _downwind(fire: Tensor, x: Tensor) -> Tensor:
    """At two distances and in three spans: 1 downwind of the last day's fire, and -1 upwind."""
    steps = torch.arange(-RADIUS, RADIUS + 1, device=x.device, dtype=torch.float32)
    down, right = torch.meshgrid(steps, steps, indexing="ij")
    distance = torch.hypot(down, right)
    weights = [(1 - distance / reach).clamp(min=0) ** 2 for reach in (RADIUS / 2, RADIUS + 1)]
    unit = (1, -down / distance.clamp(min=1), -right / distance.clamp(min=1))
    kernels = torch.stack([weight * part for part in unit for weight in weights])[:, None]
    recent = fire[:, :2].amax(dim=1, keepdim=True).contiguous()
    total, south, east = F.conv2d(recent, kernels, padding=RADIUS).chunk(3, dim=1)
    south, east = (south / (total + 0.2))[:, :, None], (east / (total + 0.2))[:, :, None]
    along = (
        south * x[:, None, CHANNELS["south"]][:, :, :3]
        + east * x[:, None, CHANNELS["east"]][:, :, :3]
    )
    return (2 * along.flatten(1, 2)).contiguous(memory_format=torch.channels_last)
