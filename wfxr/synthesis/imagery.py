"""Scenes and tiles: datasets of `pre`, `mask`, `valid` and perhaps `post`, grouped by fire."""

from __future__ import annotations

from collections import UserList
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.space.grid import refresh_transform
from wfxr.errors import InputError

TILE_PIXELS = 224  # a side
LEAST_BURNED, MOST_BURNED = 0.01, 0.95  # shares of a tile
BINS = ("under 20%", "20 to 40%", "40 to 60%", "60 to 80%", "over 80%")


class Imagery(UserList[xr.Dataset]):
    """Each item's attributes give its `name`, and its `fire`: fires that share ground are one."""

    def __init__(self, items: Iterable[xr.Dataset], notes: Iterable[str] = ()) -> None:
        super().__init__(items)
        self.notes = list(notes)

    def __repr__(self) -> str:
        if not self:
            return "<Imagery: empty>"
        fires = self.table.groupby("fire").agg(
            images=("name", "size"), with_post=("has_post", "sum"), burned=("burn_ratio", "mean")
        )
        title = f"<Imagery: {len(self)} {'simulated images' if self.simulated else 'images'}>"
        return "\n".join([title, fires.round(2).to_string(max_rows=12), *self.notes])

    @property
    def table(self) -> pd.DataFrame:
        rows = [(i.attrs["name"], i.attrs["fire"], burn_ratio(i), "post" in i) for i in self]
        return pd.DataFrame(rows, columns=["name", "fire", "burn_ratio", "has_post"])

    @property
    def fires(self) -> list[str]:
        return sorted({item.attrs["fire"] for item in self})

    @property
    def simulated(self) -> bool:
        return any("simulated" in item.attrs for item in self)

    def with_post(self) -> Imagery:
        return Imagery(item for item in self if "post" in item)

    def split(self, fires: Iterable[str]) -> tuple[Imagery, Imagery]:
        """The images of the other fires, and the images of these."""
        if unknown := (named := set(fires)) - set(self.fires):
            raise InputError(f"There is no fire {min(unknown)}; there are {', '.join(self.fires)}.")
        ours = [item for item in self if item.attrs["fire"] in named]
        return Imagery(item for item in self if item.attrs["fire"] not in named), Imagery(ours)

    def tiles(self, stride: int = TILE_PIXELS // 2) -> Imagery:
        """The 224-pixel tiles that are wholly valid and 1 to 95% burned. They may overlap."""
        tiles = [t for t in self.windows(stride) if LEAST_BURNED <= burn_ratio(t) <= MOST_BURNED]
        if not tiles:
            raise InputError(f"No valid tile of {TILE_PIXELS} pixels a side is 1 to 95% burned.")
        return Imagery(tiles)

    def windows(self, stride: int) -> Iterator[xr.Dataset]:
        """Every tile that is wholly valid, burned or not."""
        for scene in self:
            valid, name = scene["valid"].values, scene.attrs["name"]
            for top, left in product(*(range(0, n - TILE_PIXELS + 1, stride) for n in valid.shape)):
                y, x = slice(top, top + TILE_PIXELS), slice(left, left + TILE_PIXELS)
                if valid[y, x].all():
                    own = f"{name}_{top}_{left}" if valid.size > TILE_PIXELS**2 else name
                    yield refresh_transform(scene.isel(y=y, x=x)).assign_attrs(name=own)

    def sample(self, count: int, *, seed: int = 0) -> Imagery:
        order = np.random.default_rng(seed).permutation(len(self))[:count]
        note = f"{count} tiles were asked for, but there are {len(self)}."
        return Imagery((self[number] for number in order), [note] if len(self) < count else [])

    def stratified(self, per_bin: int = 2, *, seed: int = 0) -> Imagery:
        """So many tiles from each fifth of the burn ratio. `notes` names bins that are short."""
        bins, notes = _bins(self.table["burn_ratio"]), []
        chosen: list[xr.Dataset] = []
        for number, name in enumerate(BINS):
            inside = Imagery(self[n] for n in np.flatnonzero(bins == number))
            chosen += inside.sample(per_bin, seed=seed)
            if len(inside) < per_bin:
                notes.append(f"The bin {name} burned is short: {len(inside)} of {per_bin} tiles.")
        return Imagery(sorted(chosen, key=burn_ratio), notes)

    def hold_out(self) -> tuple[Imagery, Imagery]:
        """Set a third of the fires aside for testing: those whose masks fill the most bins."""
        if len(self.fires) < 2:
            raise InputError("Testing needs post-fire images of two fires on different ground.")
        table = self.table
        spans = _bins(table["burn_ratio"]).groupby(table["fire"]).nunique()
        return self.split(spans.nlargest(max(round(len(spans) / 3), 1)).index)


def burn_ratio(item: xr.Dataset) -> float:
    return float(item["mask"].values.mean())


def moved_scars(ground: Imagery, scars: Imagery, count: int, *, seed: int = 0) -> Imagery:
    """New tiles to paint: pre-fire ground from anywhere, under another tile's mask, turned."""
    rng, places = np.random.default_rng(seed), list(ground.windows(TILE_PIXELS // 2))
    tiles = []
    for number in range(count):
        place, donor = places[rng.integers(len(places))], scars[rng.integers(len(scars))]
        mask = turned(donor["mask"].values, rng.integers(8))
        tile = place.drop_vars("post", errors="ignore").assign(mask=(("y", "x"), mask))
        tiles.append(tile.assign_attrs(name=f"{place.attrs['name']}_moved{number}"))
    return Imagery(tiles)


def turned(image: np.ndarray, way: Any) -> np.ndarray:
    """One of a square's eight symmetries."""
    return np.rot90(image[..., ::-1] if way >= 4 else image, way % 4, (-2, -1)).copy()


def _bins(ratios: pd.Series) -> pd.Series:
    return (ratios * len(BINS)).astype(int).clip(upper=len(BINS) - 1)
