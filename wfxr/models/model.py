"""A model: a reconstructor, a forecaster, or both."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property

from wfxr.errors import ModelError
from wfxr.models.stage import Stage


@dataclass(frozen=True, eq=False)
class Model:
    """What `load_model` and `train` return. A joint network is both of its stages."""

    name: str
    reconstructor: Stage | None = None
    forecaster: Stage | None = None

    @classmethod
    def of(cls, name: str, *stages: Stage) -> Model:
        """A joint stage fills whichever role no other stage does."""
        roles = {stage.role: stage for stage in stages}
        if len(roles) < len(stages) or len(stages) > 2:
            raise ModelError(f"{name} would have two reconstructors or two forecasters.")
        joint = roles.get("joint")
        return cls(name, roles.get("reconstructor", joint), roles.get("forecaster", joint))

    def __add__(self, other: Model) -> Model:
        """Join a reconstructor and a forecaster into the paper's two-stage pipeline."""
        return Model.of(f"{self.name}+{other.name}", *self.stages, *other.stages)

    @property
    def stages(self) -> list[Stage]:
        return list(dict.fromkeys(filter(None, [self.reconstructor, self.forecaster])))

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of everything that decides its output."""
        digest = hashlib.sha256()
        for stage in self.stages:
            facts = stage.architecture, stage.settings, stage.features, stage.calibration
            digest.update(repr((*facts, stage.threshold)).encode())
            for _, weights in sorted(stage.network.state_dict().items()):
                digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a safetensors model file."""
        from wfxr.models.files import save_model

        save_model(self, path, overwrite=overwrite)

    def __repr__(self) -> str:
        lines = [f"<Model {self.name}>"]
        for stage in self.stages:
            count = sum(weights.numel() for weights in stage.network.parameters())
            lines += [f"  {stage.role}: {stage.architecture}, {count:,} parameters"]
            lines += [f"    reads: {', '.join(stage.variables)}"]
            if stage.trained_on:
                lines += [f"    trained on: {stage.trained_on['summary']}"]
        return "\n".join(lines)
