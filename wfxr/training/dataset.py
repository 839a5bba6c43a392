"""Windows of any fires as a torch Dataset, for `wfxr.train` and for a loop of one's own."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor, nn
from torch.utils.data import Dataset
from xbatcher import BatchGenerator

from wfxr.cube.fire import LazyCube
from wfxr.cube.hiding.masks import MaskKind
from wfxr.cube.space.box import Box
from wfxr.cube.windows.features import Feature, encode_frames, frame_channels
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError, ModelError
from wfxr.io.paths import reading
from wfxr.io.staging import LocalPath, write_file
from wfxr.models.contract import WINDOW_PIXELS, days_ahead
from wfxr.models.model import Model
from wfxr.models.stage import Stage, Traits, layer_settings
from wfxr.models.windowed import WindowForecaster
from wfxr.sources.collections import Data, open_fires
from wfxr.training import augment, occlusion, statistics
from wfxr.training.splits import footprint
from wfxr.training.targets import targets
from wfxr.training.windows import Placement, Windows

MAX_PIXELS = occlusion.SHEET_PIXELS // 2  # a side
FORMAT_VERSION = 1  # of saved statistics
PLACE_KEYS = "fire", "time", "top", "left", "mirror", "quarters"  # of an item
Statistics = Sequence[Feature] | LocalPath  # or the file that they were saved to
Corruption = tuple[MaskKind, float] | Literal["paper", "mixed"]


class WindowDataset(Dataset):
    """Windows on the burning fronts of some fires, ready for any `DataLoader`.

    An item is a dict. `inputs` is (day, channel, y, x), with the channels of `ds.fire.features()`.
    `target` is (lead, y, x): 1 or 0, and NaN where it is not known. `fire`, `time`, `top`, `left`,
    `mirror` and `quarters` say where and when it lies, which `to_xarray` reads.

    Args:
        data: Whatever `open_fires` takes. Or an `xbatcher.BatchGenerator` of square tiles of a
            cube, which then lays out the windows: the last `leads` of its days are the target.
        size: Pixels a side.
        history: Days of input.
        leads: Days of target.
        variables: The covariates to encode. By default, all that the fires share.
        statistics: Those of another dataset: its `features`, or the file that it saved them to.
            By default they are fitted to these fires, once.
        corruption: A kind of mask and the share that it hides; `paper`, for the paper's pixels
            and blocks; or `mixed`, which adds cloud and lost days. Each item has fresh masks.
        augment: Shift, flip and turn each item, with its bearings and vectors.
        placement: `front`; `tiles`, for every tile with fire, half overlapping; or `centroid`, for
            the paper's one window a day.
        seed: Makes each item the same every time. By default they draw on torch's generator, so
            they differ from epoch to epoch and between workers.

    Examples:
        >>> windows = wfxr.WindowDataset(ds, size=32, history=3, augment=True)
        >>> item = windows[0]
        >>> tuple(item["inputs"].shape), tuple(item["target"].shape)
        ((3, 42, 32, 32), (1, 32, 32))
        >>> windows.to_xarray(item["target"], item).dims
        ('time', 'y', 'x')
    """

    def __init__(
        self,
        data: Data | BatchGenerator,
        *,
        size: int = 64,
        history: int = 5,
        leads: int = 1,
        variables: Sequence[str] | None = None,
        statistics: Statistics | None = None,
        corruption: Corruption | None = None,
        augment: bool = False,
        placement: Placement = "front",
        seed: int | None = None,
    ) -> None:
        self.corruption, self.augment, self.seed = corruption, augment, seed
        overlap: Any = None
        if isinstance(data, BatchGenerator):
            dims, overlap = data.input_dims, data.input_overlap
            if dims.keys() != {"time", "y", "x"} or dims["y"] != dims["x"] or data.batch_dims:
                raise InputError(
                    f"The generator's input_dims are {dims}. They must be time, y and x, with y "
                    "and x alike. Leave batches to the DataLoader."
                )
            size, history = dims["x"], dims["time"] - leads
            data, placement = data.ds, "tiles"
        if min(size, history, leads) < 1 or size > MAX_PIXELS:
            raise InputError(f"size is 1 to {MAX_PIXELS}, and history and leads are at least 1.")
        fires = open_fires(data)
        self.features = _features(fires, variables, statistics)
        names = ["active_fire", *(feature.name for feature in self.features)]
        shape = {"history": history, "leads": leads, "size": size}
        windows = Windows(fires, names, **shape, placement=placement, overlap=overlap)
        self.windows = windows.to_learn_from(near_fire=True)

    @property
    def channels(self) -> list[str]:
        """The names of the inputs' channels."""
        return frame_channels(self.features)

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, number: int) -> dict[str, Any]:
        number = range(len(self))[number]
        entropy = int(torch.randint(2**62, ())) if self.seed is None else self.seed
        rng = np.random.default_rng([entropy, number])
        if self.augment:
            truth = self.windows.read(number, self.windows.random_shift(rng))
            turn = augment.Turn.random(truth, rng)
            truth = turn.of(truth)
        else:
            truth, turn = self.windows.read(number), augment.Turn(mirror=False, quarters=0)
        shown = self._corrupted(truth.history(self.windows.history), rng)
        return {
            "inputs": torch.from_numpy(encode_frames(self.features, shown)).transpose(0, 1),
            "target": torch.from_numpy(targets(days_ahead(self.windows.leads), truth, shown)),
            "fire": self.windows.fire_number(number),
            "time": int(truth.issued * 3600),  # of the first target day, in seconds since 1970
            "top": truth.box.top,
            "left": truth.box.left,
            **turn._asdict(),
        }

    def to_xarray(
        self, maps: Tensor | np.ndarray, item: Mapping[str, Any], at: int | None = None
    ) -> xr.DataArray:
        """Put a prediction back on the map, undoing any flip and turn.

        Args:
            maps: (lead, y, x), as `target` is; or a batch of those. Smaller ones lie in its middle.
            item: The item that they are for, or its batch.
            at: For a batch, which of its items to take.

        Returns:
            The maps over (time, y, x), with the fire's CRS.

        Examples:
            >>> windows = wfxr.WindowDataset(ds, size=32)
            >>> batch = next(iter(torch.utils.data.DataLoader(windows, batch_size=2)))
            >>> windows.to_xarray(batch["target"], batch, 1).rio.crs.to_epsg()
            32610
        """
        if at is not None:
            maps, item = maps[at], {key: item[key][at] for key in PLACE_KEYS}
        fire, time, top, left, mirror, quarters = (int(item[key]) for key in PLACE_KEYS)
        values = torch.as_tensor(maps).detach().float().cpu().numpy()
        values = np.rot90(values, quarters, (-2, -1))[..., :: -1 if mirror else 1]
        own = self.windows.fires[fire]
        days = pd.date_range(pd.Timestamp(time, unit="s"), periods=len(values), unit="ns")
        size, (height, width) = self.windows.size, values.shape[1:]
        if height != width or height > size or (size - height) % 2 or size >= 2 * height:
            raise InputError(
                f"The maps are {height} x {width}, but a window is {size} x {size}. They may lack "
                "an even rim, as after convolutions without padding; coarser ones need upsampling."
            )
        grid = own.grid.over(Box(top, left, size, size).pad((height - size) // 2))
        labelled = xr.DataArray(values, {"time": days}, ("time", "y", "x"))
        return grid.label(labelled.assign_attrs(fire=own.name))

    def as_model(self, network: nn.Module, name: str | None = None) -> Model:
        """Make a model of a network that was trained on these windows.

        Args:
            network: It maps a batch of `inputs` to logits, shaped as `target`. It is copied. Scenes
                are run in tiles of 64 pixels, or exactly if it states its `halo` in pixels.
            name: What reports and products call it. By default, that of its class.

        Returns:
            A model for `ds.fire.forecast`, `run_forecast` and `evaluate`.

        Examples:
            >>> windows = wfxr.WindowDataset(ds, size=32, history=2, variables=[])
            >>> network = torch.nn.Sequential(torch.nn.Flatten(1, 2), torch.nn.Conv2d(4, 1, 1))
            >>> ds.fire.forecast(windows.as_model(network, "mine")).attrs["model"]
            'mine'
        """
        network, fires = copy.deepcopy(network).cpu().eval(), self.windows.fires
        days: Any = {"history": self.windows.history, "leads": self.windows.leads}
        traits = replace(Traits.of(network), **days, focal=False)
        stage: Stage = WindowForecaster(type(network).__name__, {}, self.features, network, traits)
        trained_on = {"summary": "windows of your own", "fires": list(map(footprint, fires))}
        stage = replace(stage, pixel_size=statistics.pixel_size(fires), trained_on=trained_on)
        try:
            answers = stage.probe()
        except RuntimeError as error:
            shape = "batch", *stage.input_shape, WINDOW_PIXELS, WINDOW_PIXELS
            raise ModelError(f"The network cannot take inputs of shape {shape}: {error}") from error
        # Its code cannot be saved, so what it computes stands for that in the model's digest.
        stage = replace(stage, settings={"answers": answers, "layers": layer_settings(network)})
        return Model.of(name or stage.architecture, stage)

    def save_statistics(self, path: LocalPath, *, overwrite: bool = False) -> None:
        """Write the means, deviations and classes as JSON, for `statistics=`.

        Args:
            path: A local file.
            overwrite: Replace one that is there.

        Examples:
            >>> wfxr.WindowDataset(ds, variables=["ndvi"]).save_statistics("ndvi.json")
            >>> wfxr.WindowDataset(wfxr.simulate(1), statistics="ndvi.json").channels
            ['ndvi', 'visibility', 'fire']
        """
        content = {"format_version": FORMAT_VERSION, "features": list(map(asdict, self.features))}
        write_file(path, json.dumps(content, indent=2).encode(), overwrite=overwrite)

    def _corrupted(self, history: Window, rng: np.random.Generator) -> Window:
        match self.corruption:
            case None:
                return history
            case "paper":
                return occlusion.as_in_the_paper(history, rng)
            case "mixed":
                return occlusion.of_every_kind(history, rng)
            case (("pixel" | "block" | "cloud") as kind, eta) if 0 <= eta <= 1:
                return occlusion.of_one_kind(history, kind, eta, rng)
        raise InputError(
            "corruption is 'paper', 'mixed', or a kind of mask and a share, such as "
            f"('cloud', 0.4); not {self.corruption!r}."
        )


def _features(
    fires: Sequence[LazyCube],
    variables: Sequence[str] | None,
    given: Statistics | None,
) -> tuple[Feature, ...]:
    if given is None:
        return statistics.fitted(fires, variables)
    if isinstance(given, str | os.PathLike):
        with reading(given):
            content = json.loads(Path(given).read_text())
            if not isinstance(content, dict) or content.get("format_version") != FORMAT_VERSION:
                raise InputError("it does not hold statistics that this version of wfxr saved.")
            given = [Feature.from_dict(entry) for entry in content["features"]]
    features = tuple(f for f in given if variables is None or f.name in variables)
    if lacking := set(variables or ()) - {"active_fire", *(f.name for f in features)}:
        raise InputError(f"The statistics lack {', '.join(sorted(lacking))}.")
    statistics.check_covariates(fires, features)
    return features
