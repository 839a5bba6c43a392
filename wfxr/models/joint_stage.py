"""The joint network as a stage: what it reads, and how its patches become one map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.space.box import Box
from wfxr.cube.windows.window import Window
from wfxr.models import joint_inputs
from wfxr.models.contract import Output, Question, horizons
from wfxr.models.daily_joint import SIZES
from wfxr.models.filler import FILLED
from wfxr.models.gated import GatedStage
from wfxr.models.joint import SPAN_OF_PERIOD, Joint
from wfxr.models.joint_inputs import CHANNELS, SPANS
from wfxr.models.registry import register_stage
from wfxr.models.runs import QUAD, Sources


class JointStage(GatedStage):
    network: Joint
    own_features = ()
    own_variables = joint_inputs.VARIABLES
    own_channels = joint_inputs.COUNT

    @property
    def gives(self) -> tuple[Output, ...]:
        return super().gives + (horizons(HORIZONS) if self.network.outlook else ())

    def encode(self, history: Window) -> np.ndarray:
        x = joint_inputs.encode(history, spare=self.inputs - joint_inputs.COUNT)
        if self.features:
            x[joint_inputs.COUNT :] = self.context(history)
        return x

    def loss_weights(self, x: Tensor) -> Tensor:
        """Tomorrow counts most, and large fires are kept from drowning small ones."""
        outputs = x.new_tensor([0.6] * FILLED + [1, 0.1, 0.1])[:, None, None]
        seen_fire = x[:, CHANNELS["fire"]][:, :6].sum(dim=(1, 2, 3), keepdim=True)
        return outputs * (1 + seen_fire / 30) ** -0.5

    def near(
        self, x: Tensor, support: Tensor, outputs: Sequence[Output]
    ) -> tuple[Tensor, Sources | None]:
        """The filled days' probabilities; or else each output's hazard, and then what is spared."""
        near = self.network.near(x, support)
        if not (periods := _periods(outputs)):
            return self.calibrate(
                self.network.fill(x, near)[0, self.places(outputs)], outputs
            ), None
        by_period = ("strength", "length", "limit", "south", "east")
        sources = replace(
            near.sources, **{k: getattr(near.sources, k)[:, periods] for k in by_period}
        )
        return torch.cat([_summed(near.hazard[0, periods], outputs), near.spared[0]]), sources

    def finish(
        self, maps: np.ndarray, runs: Sources | None, area: Box, outputs: Sequence[Output]
    ) -> np.ndarray:
        if not _periods(outputs):
            return maps
        far = self._thrown(runs, area, outputs) if runs else None
        reached = maps[-2] != 0 if far is None else (maps[-2] != 0) | (far[-1] != 0).numpy()
        reached = torch.from_numpy(np.flatnonzero(reached))
        near = torch.from_numpy(maps).flatten(1)[:, reached]
        total = near[:-1]
        if far is not None:
            total = torch.addcmul(
                total, far[:, reached // area.width, reached % area.width], 1 - near[-1]
            )
        out = np.zeros((len(outputs), *area.shape), "float32")
        out.reshape(len(outputs), -1)[:, reached.numpy()] = self.from_hazard(total, outputs).numpy()
        return out

    def _thrown(self, runs: Sources, area: Box, outputs: Sequence[Output]) -> Tensor:
        """The hazard of all runs over an area, as (output, y, x)."""
        quads = area.cells(QUAD).pad(1)
        total = runs.thrown_onto(quads, self.network.calm_share)
        total, fine = _summed(total, outputs), np.zeros((len(outputs), *area.shape), "float32")
        labels, _ = ndimage.label(ndimage.maximum_filter(total[-1].numpy() > 0, 3))
        for rows, cols in ndimage.find_objects(labels):
            part = quads.part(rows, cols).pad(1) & quads
            pixels = F.interpolate(
                total[None, :, *part.within(quads)], scale_factor=QUAD, mode="bilinear"
            )
            if common := quads.part(rows, cols).scale(QUAD) & area:
                fine[:, *common.within(area)] = pixels[0, :, *common.within(part.scale(QUAD))]
        return torch.from_numpy(fine)

    def longest_run(self, outputs: Sequence[Output]) -> int:
        limits = [self.network.limits[SPAN_OF_PERIOD[period]] for period in _periods(outputs)]
        return max(limits) + 2 * QUAD if limits else 0


def _periods(outputs: Sequence[Output]) -> list[int]:
    """Those whose hazards add up to these outputs, with the one that reaches furthest last."""
    periods: set[int] = set()
    for question, step in outputs:
        if question is Question.WITHIN:
            periods.update(range(HORIZONS.index(step) + 1))
        elif question is Question.DAY:
            periods.update([0, 1] if step == 1 else [SPANS + step - 2])
    return sorted(periods, key=SPAN_OF_PERIOD.__getitem__)


def _summed(hazards: Tensor, outputs: Sequence[Output]) -> Tensor:
    """From the hazards of `_periods(outputs)` to those of the outputs."""
    shares = [[period in _periods([one]) for period in _periods(outputs)] for one in outputs]
    return torch.tensordot(hazards.new_tensor(shares), hazards, 1)


register_stage("joint", JointStage, SIZES)(Joint)
