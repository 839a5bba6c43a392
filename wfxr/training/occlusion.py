"""Fresh occlusion for every training window."""

from functools import cache

import numpy as np
from scipy.stats import rankdata

from wfxr.cube import masks
from wfxr.cube.features import Arrays

SHEET = 1024  # pixels; masks are cut from large sheets, which is far quicker than laying blocks


def draw(kind: masks.MaskKind, eta: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of `size` x `size` pixels that hides a share `eta` on average."""
    if kind == "pixel":
        return rng.random((size, size), "float32") < eta
    top, left = rng.integers(SHEET - size, size=2)
    return np.rot90(_sheet(kind)[top : top + size, left : left + size] < eta, int(rng.integers(4)))


def as_in_the_paper(arrays: Arrays, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each day draws pixels or blocks, and an eta from 0.1 to 0.8."""
    days, size, _ = arrays["active_fire"].shape
    kinds = rng.choice(["pixel", "block"], days)
    return hide(arrays, np.stack([draw(k, rng.integers(1, 9) / 10, size, rng) for k in kinds]))


def of_every_kind(arrays: Arrays, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The paper's masks, cloud, lost days and short histories, alone and together."""
    days, size, _ = arrays["active_fire"].shape
    kind = rng.choice(["none", "pixel", "block", "cloud", "mixed"], p=[0.3, 0.2, 0.25, 0.15, 0.1])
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
        hidden &= ~(detected & (arrays["active_fire"] == 1))
    occluded = hide(arrays, hidden)
    if rng.random() < 0.1:
        before_the_start = (np.arange(days) < rng.integers(1, days))[:, None, None]
        occluded = hide(occluded, before_the_start)
        occluded["whole"] = arrays["whole"] & ~before_the_start
    if rng.random() < 0.05:  # detection times are optional
        occluded.pop("detection_time", None)
    return occluded


def cut_short(arrays: Arrays, day: int, hour: float) -> dict[str, np.ndarray]:
    """End a day's data at a UTC hour, as the last day of a recent FIRMS file ends."""
    cut = {
        name: arrays[name].copy() for name in ("active_fire", "detection_time", "observed_until")
    }
    last = arrays["detection_time"][day]
    first = arrays.get("first_detection_time", arrays["detection_time"])[day]
    cut["active_fire"][day][first > hour] = 0
    cut["detection_time"][day] = np.where(first > hour, np.nan, np.where(last > hour, first, last))
    cut["observed_until"][day] = np.minimum(cut["observed_until"][day], hour)
    return {**arrays, **cut}


def hide(arrays: Arrays, hidden: np.ndarray) -> dict[str, np.ndarray]:
    names = [name for name in ("active_fire", "detection_time") if name in arrays]
    return {**arrays, **{name: np.where(hidden, np.float32("nan"), arrays[name]) for name in names}}


@cache
def _sheet(kind: masks.MaskKind) -> np.ndarray:
    if kind == "block":
        return masks.block_order((SHEET, SHEET), 0.95, np.random.default_rng(0))
    field = masks.cloud_field((0,), np.arange(SHEET), np.arange(SHEET))
    return (rankdata(field) / field.size).reshape(field.shape).astype("float32")
