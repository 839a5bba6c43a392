"""Fresh occlusion for every training window."""

from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from wfxr.cube.hiding import masks
from wfxr.cube.hiding.masks import MaskKind
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError

# Masks are cut from large sheets, which is far quicker than laying blocks.
SHEET_PIXELS = 1024  # a side
Corruption = tuple[MaskKind, float] | Literal["paper", "mixed"]
Masker = Callable[..., Window]  # of a window and `rng=`


def masker(corruption: Corruption) -> Masker:
    match corruption:
        case "paper":
            return as_in_the_paper
        case "mixed":
            return of_every_kind
        case (("pixel" | "block" | "cloud") as kind, eta) if 0 <= eta <= 1:
            return partial(of_one_kind, kind=kind, eta=eta)
    raise InputError(
        "corruption is 'paper', 'mixed', or one of pixel, block and cloud with a share, such as "
        f"('cloud', 0.4); not {corruption!r}."
    )


def draw(kind: MaskKind, eta: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of `size` x `size` pixels that hides a share `eta` on average."""
    if kind == "pixel":
        return rng.random((size, size), "float32") < eta
    top, left = rng.integers(SHEET_PIXELS - size, size=2)
    return np.rot90(_sheet(kind)[top : top + size, left : left + size] < eta, int(rng.integers(4)))


def as_in_the_paper(window: Window, rng: np.random.Generator) -> Window:
    """The window with each day masked by pixels or blocks, at an eta from 0.1 to 0.8."""
    days, size, _ = window.shape
    kinds = rng.choice(["pixel", "block"], days)
    return window.hide(np.stack([draw(k, rng.integers(1, 9) / 10, size, rng) for k in kinds]))


def of_one_kind(window: Window, kind: MaskKind, eta: float, rng: np.random.Generator) -> Window:
    days, size, _ = window.shape
    return window.hide(np.stack([draw(kind, eta, size, rng) for _ in range(days)]))


def of_every_kind(window: Window, rng: np.random.Generator) -> Window:
    """The paper's masks, cloud and lost days, alone and together."""
    days, size, _ = window.shape
    kind = rng.choice(["none", "pixel", "block", "cloud", "mixed"], p=[0.2, 0.3, 0.25, 0.15, 0.1])
    hidden = np.zeros((days, size, size), bool)
    if kind != "none":
        kinds = rng.choice(["pixel", "block", "cloud"], days) if kind == "mixed" else [kind] * days
        etas = rng.uniform(0.05, 0.9, 1 if kind in ("pixel", "block") else days)
        pairs = zip(kinds, np.broadcast_to(etas, days), strict=True)
        hidden = np.stack([draw(day_kind, eta, size, rng) for day_kind, eta in pairs])
    if rng.random() < 0.1:
        hidden[rng.random(days) < 0.2] = True
    if rng.random() < (0.25 if kind == "none" else 0.05):
        hidden[-1] = True
    if rng.random() < (0.7 if kind in ("cloud", "mixed") else 0.3 * (kind == "none")):
        # Under real cloud and on days with lost overpasses, whatever was detected stays seen.
        detected = rng.random(hidden.shape, "float32") < rng.random((days, 1, 1))
        hidden &= ~(detected & (window["active_fire"] == 1))
    return window.hide(hidden) if hidden.any() else window


@cache
def _sheet(kind: MaskKind) -> np.ndarray:
    if kind == "block":
        return masks.block_order((SHEET_PIXELS, SHEET_PIXELS), 0.95, np.random.default_rng(0))
    field = masks.cloud_field((0,), np.arange(SHEET_PIXELS), np.arange(SHEET_PIXELS))
    return (rankdata(field) / field.size).reshape(field.shape).astype("float32")
