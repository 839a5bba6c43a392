"""Synthesise post-fire imagery from burn masks. Only `Diffusion` needs `wfxr[synthesis]`."""

from wfxr.synthesis.colour import ColourTransfer, Palette
from wfxr.synthesis.diffusion import Diffusion, DiffusionSettings
from wfxr.synthesis.experiments import run_experiments
from wfxr.synthesis.folders import open_scenes
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import open_image
from wfxr.synthesis.metrics import score
from wfxr.synthesis.painter import Painter, train
from wfxr.synthesis.prompts import Prompt
from wfxr.synthesis.segmenter import summarise_trials, usefulness
from wfxr.synthesis.simulation import simulate_scenes

__all__ = [
    "ColourTransfer",
    "Diffusion",
    "DiffusionSettings",
    "Imagery",
    "Painter",
    "Palette",
    "Prompt",
    "open_image",
    "open_scenes",
    "run_experiments",
    "score",
    "simulate_scenes",
    "summarise_trials",
    "train",
    "usefulness",
]
