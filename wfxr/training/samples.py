"""Windows as a torch Dataset: shifted, turned, occluded and encoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from torch.utils.data import Dataset, Sampler

from wfxr.cube.features import Arrays
from wfxr.models.stage import Stage
from wfxr.training import occlusion
from wfxr.training.augment import turn
from wfxr.training.windows import Windows

SHIFT = 0.32  # of a window's size; without it a network learns that the middle of a window burns


@dataclass(frozen=True, eq=False)
class Samples(Dataset):
    """An endless series of (input, target). Sample n follows from `seed` and n alone, so neither
    loader workers nor a restart can repeat or drop one. A target is NaN where it is not scored.
    """

    windows: Windows
    stage: Stage
    seed: int
    augment: bool = True

    def window_of(self, number: int) -> int:
        """Each pass takes every window once, in a new order."""
        passes, place = divmod(number, len(self.windows))
        return int(_order(self.seed, passes, len(self.windows))[place])

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rng, stage = np.random.default_rng([self.seed, number]), self.stage
        shift = int(SHIFT * self.windows.size)
        arrays = self.windows.read(
            self.window_of(number), rng.integers(-shift, shift + 1, 2).tolist()
        )
        if self.augment:
            mirror, quarters = rng.random() < 0.5, int(rng.integers(4))
            arrays = turn(arrays, stage.features, mirror=mirror, quarters=quarters)
        days, filled = stage.traits.history, stage.traits.filled
        timed = "detection_time" in arrays and any(
            f.name == "observed_until" for f in stage.features
        )
        if timed and rng.random() < 0.12:
            arrays = occlusion.cut_short(arrays, days - 1, rng.uniform(0, 24))
        past = first_days(arrays, days)
        if stage.role != "forecaster":
            occlude = (
                occlusion.of_every_kind if stage.role == "joint" else occlusion.as_in_the_paper
            )
            past = occlude(past, rng)
        hidden = np.isnan(past["active_fire"]) & past["whole"]
        ahead = np.broadcast_to(arrays["whole"], arrays["active_fire"].shape)[days:]
        scored = np.concatenate([hidden[days - filled :], ahead])
        target = np.where(scored, arrays["active_fire"][days - filled :], np.float32("nan"))
        return stage.encode(past), target


@dataclass(frozen=True)
class Stretch(Sampler[int]):
    """An epoch: the next `length` samples, dealt out among the processes."""

    length: int
    samples_done: Callable[[], int]
    rank: int = 0
    processes: int = 1

    def __len__(self) -> int:
        return self.length // self.processes

    def __iter__(self) -> Iterator[int]:
        start = self.samples_done()
        yield from range(start + self.rank, start + self.length, self.processes)


def first_days(arrays: Arrays, days: int) -> dict[str, np.ndarray]:
    return {name: array[:days] for name, array in arrays.items()}


@lru_cache(maxsize=4)
def _order(seed: int, passes: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, passes, 1]).permutation(length)
