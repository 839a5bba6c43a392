"""The joint network as a stage: what it reads, and what it gives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.windows.window import Window
from wfxr.models import joint_inputs
from wfxr.models.contract import Output, horizons
from wfxr.models.daily_joint import SIZES
from wfxr.models.filler import FILLED
from wfxr.models.joint import Joint
from wfxr.models.joint_inputs import CHANNELS
from wfxr.models.registry import register_stage
from wfxr.models.runs import SpreadKernels
from wfxr.models.spreading import SpreadingStage, periods_of


class JointStage(SpreadingStage):
    network: Joint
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
    ) -> tuple[Tensor, SpreadKernels | None]:
        """The filled days' probabilities; or else each output's hazard, and the resistance."""
        if periods_of(outputs):
            return super().near(x, support, outputs)
        logits = self.network.fill(x, self.network.near(x, support))
        return self.calibrate(logits[0, self.places(outputs)], outputs), None


register_stage("joint", JointStage, SIZES)(Joint)
