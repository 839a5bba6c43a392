"""The paper's two pipelines: EarthSynth's ControlNet on Stable Diffusion 1.5."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from PIL.Image import Resampling

from wfxr.errors import InputError, needing
from wfxr.synthesis.imagery import TILE_PIXELS
from wfxr.synthesis.painting import by_blocks
from wfxr.synthesis.prompts import P2, Prompt
from wfxr.synthesis.weights import loading, placement


@dataclass(frozen=True)
class DiffusionSettings:
    """But for `foreground`, the defaults are the paper's. Weights are named as on the hub, or
    by a folder.
    """

    controlnet: str = "jaychempan/EarthSynth"
    base: str = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    steps: int = 35
    guidance: float = 7.5
    size: int = 512
    # The control image's value in the scar. EarthSynth knows the classes 0 to 66, and none is a
    # burn; 10 is barren land.
    foreground: int = 10


@dataclass(frozen=True, eq=False)
class Diffusion:
    """A generator. `dataclasses.replace` changes its prompt or pipeline without loading again."""

    settings: DiffusionSettings
    pipelines: tuple[Any, Any] = field(repr=False)  # from the mask alone; inpainting
    prompt: Prompt = P2
    inpaint: bool = True

    @classmethod
    def load(cls, settings: DiffusionSettings | None = None) -> Diffusion:
        with needing("synthesis"):
            import diffusers
            import transformers  # noqa: F401
        settings, (device, dtype) = settings or DiffusionSettings(), placement()
        options: Any = {"dtype": dtype, "use_safetensors": True}  # never pickle
        with loading(settings.controlnet, "--controlnet"):
            load = partial(diffusers.ControlNetModel.from_pretrained, **options)
            try:
                controlnet = load(settings.controlnet)
            except OSError:  # EarthSynth is reported in both places
                controlnet = load(settings.controlnet, subfolder="controlnet")
        with loading(settings.base, "--base"):
            # The checker answers a false alarm with a black image, which the metrics would reward.
            options |= {"safety_checker": None, "requires_safety_checker": False}
            kind = diffusers.StableDiffusionControlNetPipeline
            whole = kind.from_pretrained(settings.base, controlnet=controlnet, **options)
        whole.scheduler = diffusers.UniPCMultistepScheduler.from_config(whole.scheduler.config)
        parts = {**whole.to(device).components, "requires_safety_checker": False}
        pipelines: Any = whole, diffusers.StableDiffusionControlNetInpaintPipeline(**parts)
        for pipeline in pipelines:
            pipeline.set_progress_bar_config(disable=True)
        return cls(settings, pipelines)

    @property
    def name(self) -> str:
        return f"ControlNet {'inpainting' if self.inpaint else 'from the mask alone'}"

    @property
    def tokenizer(self) -> Any:
        return self.pipelines[0].tokenizer

    def paint(self, pre: np.ndarray, mask: np.ndarray, seed: int = 0) -> np.ndarray:
        if not self.inpaint:
            if max(mask.shape) > max(self.settings.size, TILE_PIXELS):
                raise InputError("Generation from the mask alone is for tiles. Inpaint a scene.")
            return self._generate(pre, mask, seed)
        size, halo = (TILE_PIXELS, 0) if max(mask.shape) <= TILE_PIXELS else (TILE_PIXELS - 64, 32)
        return by_blocks(partial(self._generate, seed=seed), pre, mask, size, halo)

    def _generate(self, pre: np.ndarray, mask: np.ndarray, seed: int) -> np.ndarray:
        settings, prompt = self.settings, self.prompt.fitted(self.tokenizer)
        square = settings.size, settings.size
        scar = Image.fromarray(mask).resize(square, Resampling.NEAREST).convert("L")
        control = scar.point(lambda value: settings.foreground * (value > 0)).convert("RGB")
        images = {"image": control}
        if self.inpaint:
            before = Image.fromarray(np.moveaxis(pre, 0, -1)).resize(square, Resampling.LANCZOS)
            images = {"image": before, "mask_image": scar, "control_image": control}
        (image,) = self.pipelines[self.inpaint](
            prompt=prompt.text,
            negative_prompt=prompt.negative,
            height=settings.size,
            width=settings.size,
            num_inference_steps=settings.steps,
            guidance_scale=settings.guidance,
            generator=torch.Generator().manual_seed(seed),
            **images,
        ).images
        return np.moveaxis(np.array(image.resize(mask.shape[::-1], Resampling.LANCZOS)), -1, 0)
