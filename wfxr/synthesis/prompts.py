"""The prompts. Their wording is quoted from the paper, of whose method they are parameters."""

import colorsys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wfxr.synthesis.colour import Palette

TOKENS = 75  # CLIP reads 77 tokens, two of which mark the ends
NEGATIVE = (
    "ground level view, eye level, forest interior, tree trunks, clouds, smoke, flames, buildings, "
    "cartoon, blurry, watermark, low resolution, artifacts, perspective distortion"
)
HUES = {15: "reddish brown", 45: "brown", 75: "olive", 170: "green", 260: "blue", 335: "purple"}


@dataclass(frozen=True)
class Prompt:
    text: str
    negative: str = NEGATIVE
    notes: tuple[str, ...] = ()  # whatever did not go as the paper has it

    def fitted(self, tokenizer: Any) -> "Prompt":
        """The prompt within the budget, with a note if words were dropped."""
        text, negative = (within(t, tokenizer, TOKENS) for t in (self.text, self.negative))
        pairs = (self.text, text), (self.negative, negative)
        cuts = [f"Past {TOKENS} tokens, and dropped: {a[len(b) :]!r}." for a, b in pairs if a != b]
        return replace(self, text=text, negative=negative, notes=(*self.notes, *cuts))


P1 = Prompt(
    "satellite RGB image, wildfire burn scar, charred forest, aerial nadir view, no clouds, sharp"
)
P2 = Prompt(
    "optical satellite RGB image, nadir view, wildfire aftermath, burned area shows dark brown "
    "charcoal and ash tones, surrounding intact green forest canopy unchanged, Sentinel-2-like, "
    "sharp detail, no clouds, no smoke"
)


def from_palette(palette: Palette) -> Prompt:
    """The paper's prompt P3, which names the palette's colours."""
    return Prompt(
        "optical satellite RGB image, nadir view, wildfire burn scar aftermath, burned region: "
        f"{colour_name(palette.burned.mean)}, ash deposits, charcoal texture, intact region: "
        f"{colour_name(palette.intact.mean)}, forest canopy unchanged, Sentinel-2-like, "
        "sharp detail, no clouds, no smoke"
    )


def colour_name(rgb: np.ndarray) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*rgb / 255)
    darker = "very dark" if value < 0.15 else "dark" if value < 0.4 else ""
    shade = "pale" if value > 0.7 else darker
    name = next((name for end, name in HUES.items() if 360 * hue < end), HUES[15])
    return f"{shade} {'grey' if saturation < 0.1 else name}".strip()


def within(text: str, tokenizer: Any, budget: int) -> str:
    """The longest start of the text that has at most `budget` tokens and ends on a whole word."""
    words = text.split(" ")
    for count in range(min(len(words), 2 * budget), 0, -1):
        if len(tokenizer.tokenize(start := " ".join(words[:count]))) <= budget:
            return start if count == len(words) else start.rstrip(",")
    return ""
