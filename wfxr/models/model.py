"""A model: any of a reconstructor, a forecaster and an outlook network."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from wfxr.cube.variables import is_covariate
from wfxr.errors import ModelError
from wfxr.io.staging import LocalPath
from wfxr.models import container
from wfxr.models.contract import Predictor, Question, answering
from wfxr.models.devices import check_name
from wfxr.models.pipeline import Pipeline
from wfxr.models.stage import Stage


@dataclass(frozen=True, eq=False)
class Model:
    """What `load_model` and `train` return. A joint network is its first two stages.

    Examples:
        >>> wfxr.load_model("two-stage").forecaster.architecture
        'utae'
    """

    name: str
    reconstructor: Stage | None = None
    forecaster: Stage | None = None
    outlook: Stage | None = None

    @classmethod
    def of(cls, name: str, *stages: Stage) -> Model:
        """Make a model of stages.

        Args:
            name: What reports and products call it.
            stages: One for each role at most. A joint stage fills any role that is left.

        Returns:
            The model.

        Examples:
            >>> Model.of("mine", *wfxr.load_model("two-stage").stages).name
            'mine'
        """
        roles = [stage.role for stage in stages]
        if len(set(roles)) < len(roles) or len(set(roles) - {"outlook"}) > 2:
            raise ModelError(f"{name} would have two reconstructors, forecasters or outlooks.")

        def best_at(question: Question) -> Stage | None:
            able = [stage for stage in stages if answering(question, stage.gives)]
            return min(able, key=lambda s: len({out.question for out in s.gives}), default=None)

        return cls(name, *map(best_at, Question))

    def __add__(self, other: Model) -> Model:
        """Join a reconstructor and a forecaster into the paper's two-stage pipeline.

        Args:
            other: The model with the stage that this one lacks.

        Returns:
            A model that does both.

        Examples:
            >>> (wfxr.load_model("dilation") + wfxr.load_model("blur")).name
            'dilation+blur'
        """
        return Model.of(f"{self.name}+{other.name}", *self.stages, *other.stages)

    def on(self, device: str | None) -> Model:
        """Choose where it predicts. Its weights stay on the CPU, and are copied when it runs.

        Args:
            device: `cpu`, `cuda`, `cuda:N` or `mps`. None leaves it as it is: by default a model
                takes the first CUDA GPU that its process sees, or else the CPU.

        Returns:
            The same model, for that device.

        Examples:
            >>> wfxr.load_model().on("cpu").forecaster.device
            'cpu'
        """
        if device is None:
            return self
        check_name(device)  # only a cluster's workers need have it
        placed = {stage: replace(stage, device=str(device)) for stage in self.stages}
        roles = self.reconstructor, self.forecaster, self.outlook
        return Model(self.name, *(stage and placed[stage] for stage in roles))

    @property
    def stages(self) -> list[Stage]:
        return list(dict.fromkeys(filter(None, [*self.daily_stages, self.outlook])))

    @property
    def daily_stages(self) -> list[Stage]:
        return list(dict.fromkeys(filter(None, [self.reconstructor, self.forecaster])))

    @property
    def fills_first(self) -> bool:
        """Whether it is a pipeline, whose forecaster is handed the reconstructor's guesses."""
        if self.reconstructor is None or self.forecaster is None:
            return False
        return not answering(Question.FILLED, self.forecaster.gives)

    def predictor(
        self, run: Callable[[Stage], Predictor] = lambda stage: stage, *, draws: bool = False
    ) -> Predictor:
        """What forecasts, with each stage wrapped by `run`. To draw members takes a pipeline."""
        if self.forecaster is None:
            raise ModelError(f"The model {self.name} reconstructs, but does not forecast.")
        if not (draws or self.fills_first):
            return run(self.forecaster)
        if self.reconstructor is None:
            raise ModelError(f"Members are drawn by a reconstructor. Give one beside {self.name}.")
        return Pipeline(run(self.reconstructor), run(self.forecaster))

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of everything that decides its output."""
        digest = hashlib.sha256()
        for stage in self.stages:
            facts = stage.architecture, stage.settings, stage.traits, stage.features
            digest.update(repr((*facts, stage.calibration, stage.threshold)).encode())
            for _, weights in sorted(stage.network.state_dict().items()):
                digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()

    def save(self, path: LocalPath, *, overwrite: bool = False) -> None:
        """Write a safetensors model file.

        Args:
            path: A local file.
            overwrite: Replace one that is there.

        Examples:
            >>> wfxr.load_model().save("copy.safetensors")
        """
        descriptions = [stage.description() for stage in self.stages]
        networks = [stage.network for stage in self.stages]
        container.write(path, "stages", descriptions, networks, overwrite=overwrite)

    def __repr__(self) -> str:
        lines = [f"<Model {self.name}>"]
        for stage in self.stages:
            count = sum(weights.numel() for weights in stage.network.parameters())
            covariates = filter(is_covariate, stage.reads.variables)
            lines += [f"  {stage.role}: {stage.architecture}, {count:,} parameters"]
            lines += [f"    reads: {', '.join(['active_fire', *covariates])}"]
            if stage.trained_on:
                lines += [f"    trained on: {stage.trained_on['summary']}"]
        return "\n".join(lines)
