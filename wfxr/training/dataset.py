"""The samples that `wfxr.train` draws, as torch Datasets for a loop of one's own."""

import copy
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.fire import LazyCube
from wfxr.cube.windows.features import Feature, frame_channels
from wfxr.cube.windows.window import Window
from wfxr.errors import InputError, ModelError, check_choice
from wfxr.io.paths import reading
from wfxr.io.staging import LocalPath, write_file
from wfxr.models.model import Model
from wfxr.models.outlook_inputs import CHANNELS
from wfxr.models.registry import ARCHITECTURES
from wfxr.models.stage import Reconstructor, Stage, Traits, layer_settings
from wfxr.models.windowed import WindowForecaster, WindowOutlook, check_outlook_size
from wfxr.sources.collections import Data, open_fires
from wfxr.sources.detections.wildfires import BRIEF_BURNS
from wfxr.training import occlusion, statistics
from wfxr.training.augment import Redrawing
from wfxr.training.outlook_samples import Anchors, OutlookSamples
from wfxr.training.recipe import Placement
from wfxr.training.samples import Samples, training_windows
from wfxr.training.splits import record_of

MAX_PIXELS = occlusion.SHEET_PIXELS // 2  # a side
FORMAT_VERSION = 1  # of saved statistics
PLACE_KEYS = "fire", "time", "top", "left", "mirror", "quarters"  # of an item
Statistics = Sequence[Feature] | LocalPath  # or the file that they were saved to
# The names of the channels in some of the outlook's groups. Those of the others are numbered.
SPANS = [f"{hours}h" for hours in HORIZONS]
PARTS = {
    "south": SPANS,
    "east": SPANS,
    "away": ["south", "east"],
    "built_up": ("km", "dense"),
    "water": ["shore", "open"],
}


class StageDataset(Dataset):
    """Items of the samples of a stage that has no network yet, and the ways back from them."""

    __len__: Callable[[], int]
    _sample: Callable[[int, int], tuple[Window, np.ndarray]]  # of an item's number and a seed

    def __init__(
        self, stage: Stage, fires: Sequence[LazyCube], size: int, seed: int | None, dtype: Any
    ) -> None:
        check_choice("dtype", dtype, [torch.float32, torch.bfloat16, torch.float16])
        if not 1 <= size <= MAX_PIXELS:
            raise InputError(f"size is 1 to {MAX_PIXELS} pixels, not {size}.")
        self.stage, self.features, self.fires = stage, stage.features, fires
        self.size, self.seed, self.dtype = size, seed, dtype

    def __getitem__(self, number: int) -> dict[str, Any]:
        seed = int(torch.randint(2**62, ())) if self.seed is None else self.seed
        shown, target = self._sample(range(len(self))[number], seed)
        role, lie = self.stage.role, Redrawing.of(shown)
        exact = round if role == "forecaster" else float  # the others can lie at any angle
        return {
            "inputs": torch.as_tensor(self.stage.encode(shown), dtype=self.dtype),
            "target": torch.as_tensor(target, dtype=self.dtype),
            "fire": [fire.table is shown.variables for fire in self.fires].index(True),
            # In seconds since 1970: the start of the first target day, or an outlook's issue time.
            "time": round(3600 * (shown.issued - 24 * (role == "reconstructor"))),
            "top": exact(lie.centre[0] - self.size / 2),
            "left": exact(lie.centre[1] - self.size / 2),
            "mirror": lie.sign < 0,
            "quarters": exact(lie.angle / 90),
        }

    def to_xarray(
        self, maps: Tensor | np.ndarray, item: Mapping[str, Any], at: int | None = None
    ) -> xr.DataArray:
        """Put a prediction back on the map, undoing any flip and turn.

        Args:
            maps: Shaped as `target`, or a batch of those. Smaller ones lie in its middle.
            item: The item that they are for, or its batch.
            at: For a batch, which of its items to take.

        Returns:
            The maps over (time, y, x), or an outlook's over (horizon, y, x), with the fire's CRS.
            Of a window that lies askew, each pixel takes the nearest value, or NaN outside it.

        Examples:
            >>> windows = wfxr.WindowDataset(ds, size=32)
            >>> batch = next(iter(torch.utils.data.DataLoader(windows, batch_size=2)))
            >>> windows.to_xarray(batch["target"], batch, 1).rio.crs.to_epsg()
            32610
        """
        if at is not None:
            maps, item = maps[at], {key: item[key][at] for key in PLACE_KEYS}
        fire, time, top, left, mirror, quarters = (float(item[key]) for key in PLACE_KEYS)
        values = torch.as_tensor(maps).detach().float().cpu().numpy()
        size, (height, width) = self.size, values.shape[1:]
        if height != width or height > size or (size - height) % 2 or size >= 2 * height:
            raise InputError(
                f"The maps are {height} x {width}, but a window is {size} x {size}. They may lack "
                "an even rim, as after convolutions without padding; coarser ones need upsampling."
            )
        centre = top + size / 2, left + size / 2
        lie = Redrawing(-1 if mirror else 1, 90 * quarters, centre, height)
        own = self.fires[int(fire)]
        start = pd.Timestamp(int(time), unit="s").as_unit("ns")
        coords: dict[str, Any] = {"time": pd.date_range(start, periods=len(values))}
        if self.stage.role == "outlook":
            coords = {"horizon": pd.to_timedelta(SPANS).as_unit("ns"), "issue_time": start}
        labelled = xr.DataArray(lie.undo(values), coords, (next(iter(coords)), "y", "x"))
        return own.grid.over(lie.needs).label(labelled.assign_attrs(fire=own.name))

    def as_model(self, network: nn.Module, name: str | None = None) -> Model:
        """Make a model of a network that was trained on these windows.

        Args:
            network: It maps a batch of `inputs` to logits, shaped as `target`. It is copied. A
                forecaster or a reconstructor is run in tiles of 64 pixels, or exactly if it states
                its `halo` in pixels. An outlook network is run on windows of this dataset's size.
            name: What reports and products call it. By default, that of its architecture or class.

        Returns:
            A model for `ds.fire.forecast`, `ds.fire.reconstruct` or `ds.fire.outlook`, and for
            whatever else takes one. A reconstructor or an outlook network can be saved if its
            class was given to `wfxr.register`, and it was built in one of the sizes stated there.

        Examples:
            >>> windows = wfxr.WindowDataset(ds, size=32, history=2, variables=[])
            >>> network = torch.nn.Sequential(torch.nn.Flatten(1, 2), torch.nn.Conv2d(4, 1, 1))
            >>> ds.fire.forecast(windows.as_model(network, "mine")).attrs["model"]
            'mine'
        """
        network, days = copy.deepcopy(network).cpu().float().eval(), self.stage.traits
        traits = replace(Traits.of(network), history=days.history, leads=days.leads, focal=False)
        stage = replace(self.stage, architecture=type(network).__name__, network=network)
        seen = {"recipe": {"window": self.size}, **record_of(self.fires)}
        stage = replace(stage, traits=traits, trained_on={"summary": "windows of your own", **seen})
        try:
            answers = stage.probe()
        except RuntimeError as error:
            shape = "batch", *stage.input_shape, stage.window_pixels, stage.window_pixels
            raise ModelError(f"The network cannot take inputs of shape {shape}: {error}") from error
        # If its code cannot be saved, what it computes stands for that in the model's digest.
        settings = {"answers": answers, "layers": layer_settings(network)}
        stage = _rebuilt(stage) or replace(stage, settings=settings, is_registered=False)
        stage = replace(stage, pixel_size=statistics.pixel_size(self.fires))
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


class WindowDataset(StageDataset):
    """Windows for a network that forecasts days or reconstructs one, ready for any `DataLoader`.

    An item is a dict. `inputs` has the channels of `ds.fire.features()`. `target` is 1 or 0, and
    NaN where it is not scored. `fire`, `time`, `top`, `left`, `mirror` and `quarters` say where and
    when it lies, which `to_xarray` reads.

    Args:
        data: Whatever `open_fires` takes. Or an `xbatcher.BatchGenerator` of square tiles of a
            cube, which then lays out the windows: the last `leads` of its days are the target.
        role: For a `forecaster`, `inputs` is (day, channel, y, x) and `target` is (lead, y, x). For
            a `reconstructor`, the paper's Stage I, `inputs` is one masked day, (channel, y, x), and
            `target` is (1, y, x): the fire under the mask.
        size: Pixels a side.
        history: A forecaster's days of input.
        leads: A forecaster's days of target.
        variables: The covariates to encode. By default, all that the fires share.
        statistics: Those of another dataset: its `features`, or the file that it saved them to.
            By default they are fitted to these fires, once.
        corruption: A kind of mask and the share that it hides; `paper`, for the paper's pixels
            and blocks; or `mixed`, which adds cloud and lost days. Each item has fresh masks.
            By default a forecaster gets none, and a reconstructor the paper's.
        augment: Shift, flip and turn each item, with its bearings and vectors. For a reconstructor,
            FIRMS rows are gridded afresh at any angle, as `train` does.
        placement: `front`; `tiles`, for every tile with fire, half overlapping; or `centroid`, for
            the paper's one window on each day that has five before it.
        seed: Makes each item the same every time. By default they draw on torch's generator, so
            they differ from epoch to epoch and between workers.
        dtype: Of `inputs` and `target`. Under mixed precision, `torch.bfloat16` or `torch.float16`
            halves the bytes that a loader sends.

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
        role: Literal["forecaster", "reconstructor"] = "forecaster",
        size: int = 64,
        history: int = 5,
        leads: int = 1,
        variables: Sequence[str] | None = None,
        statistics: Statistics | None = None,
        corruption: occlusion.Corruption | None = None,
        augment: bool = False,
        placement: Placement = "front",
        seed: int | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        check_choice("role", role, ["forecaster", "reconstructor"])
        fills, overlap = role == "reconstructor", None
        mask = None if corruption is None else occlusion.masker(corruption)
        if isinstance(data, BatchGenerator):
            dims, overlap = data.input_dims, data.input_overlap
            is_square = dims.keys() == {"time", "y", "x"} and dims["y"] == dims["x"]
            if not is_square or data.batch_dims or (fills and dims["time"] > 1):
                raise InputError(
                    f"The generator's input_dims are {dims}. They must be time, y and x, with y "
                    "and x alike, and one day for a reconstructor. Leave batches to the DataLoader."
                )
            size, history = dims["x"], 1 if fills else dims["time"] - leads
            data, placement = data.ds, "tiles"
        if min(history, leads) < 1:
            raise InputError(f"history and leads are at least 1, not {history} and {leads}.")
        fires = open_fires(data, brief_burns=BRIEF_BURNS if fills else 0)
        features = _features(fires, variables, statistics)
        kind = Reconstructor if fills else WindowForecaster
        stage = kind(role, {}, features, nn.Identity(), Traits(history, leads))
        super().__init__(stage, fires, size, seed, dtype)
        windows = training_windows(fires, stage, size, placement=placement, overlap=overlap)
        # The paper's windows include those in which nothing has burned.
        self.windows = windows.to_learn_from(near_fire=not fills and placement != "centroid")
        self.samples = Samples(self.windows, stage, 0, augment, mask=mask, regrid=fills)

    @property
    def channels(self) -> list[str]:
        """The names of the inputs' channels."""
        return frame_channels(self.features)

    def __len__(self) -> int:
        return len(self.windows)

    def _sample(self, number: int, seed: int) -> tuple[Window, np.ndarray]:
        return self.samples.draw(number, np.random.default_rng([seed, number]))


class OutlookDataset(StageDataset):
    """Windows for a network that says which ground will have burned, ready for any `DataLoader`.

    Each is drawn round a past detection, at any angle, and is issued at any hour after it. An item
    is a dict. `inputs` is (channel, y, x). `target` is (horizon, y, x), for 12, 24, 48 and 72
    hours: 1 or 0, and NaN where the ground has burned already or an overpass was missed. The other
    keys are those of a `WindowDataset`.

    Args:
        data: Whatever `open_fires` takes, such as the tiles of an `xbatcher.BatchGenerator`. To
            add wind, imagery or geostationary rows, call `open_fires(..., by_tile=True)` first.
        size: Pixels a side: a multiple of 8. The network is later run on windows of this size.
        length: Items in an epoch. By default, one for every 20 detections.
        variables: The covariates and fields of weather to add to the outlook's own channels. By
            default, all the covariates that the fires share.
        statistics: As for a `WindowDataset`.
        degrade: Sometimes leave out the wind, the imagery, the scans or the last overpass, as
            happens on any morning.
        seed: Makes each item the same every time, and the same as `train`'s with that seed.
        dtype: As for a `WindowDataset`.

    Examples:
        >>> windows = wfxr.OutlookDataset("fires.csv", size=32)
        >>> item = windows[0]
        >>> len(item["inputs"]) == len(windows.channels), tuple(item["target"].shape)
        (True, (4, 32, 32))
        >>> windows.to_xarray(item["target"], item).dims
        ('horizon', 'y', 'x')
    """

    def __init__(
        self,
        data: Data,
        *,
        size: int = 64,
        length: int | None = None,
        variables: Sequence[str] | None = None,
        statistics: Statistics | None = None,
        degrade: bool = True,
        seed: int | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        check_outlook_size(size)
        fires = open_fires(data, brief_burns=BRIEF_BURNS, by_tile=True)
        features = _features(fires, variables, statistics)
        stage = WindowOutlook("outlook", {}, features, nn.Identity(), Traits())
        super().__init__(stage, fires, size, seed, dtype)
        self.samples = OutlookSamples(Anchors.of(fires), stage, size, 0, degrade)
        self.length = length or self.samples.epoch_size

    @property
    def channels(self) -> list[str]:
        """The names of the inputs' channels. Steps of time are numbered from the latest."""
        names = []
        for group, span in CHANNELS.items():
            parts = PARTS.get(group, range(span.stop - span.start))
            names += [f"{group}_{part}" for part in parts] if len(parts) > 1 else [group]
        return names + [name for feature in self.features for name in feature.channels]

    def __len__(self) -> int:
        return self.length

    def _sample(self, number: int, seed: int) -> tuple[Window, np.ndarray]:
        return replace(self.samples, seed=seed).sample(number)


def _rebuilt(stage: Stage) -> Stage | None:
    """The stage as a model file would give it back, if any registered size computes the same."""
    for spec in ARCHITECTURES.values():
        is_its_own = spec.network is type(stage.network) and spec.stage is type(stage)
        for settings in spec.sizes.values() if is_its_own else ():
            built = replace(spec.build(settings, stage.features), trained_on=stage.trained_on)
            with suppress(RuntimeError):  # the weights are of another size
                built.network.load_state_dict(stage.network.state_dict())
                if built.probe() == stage.probe():
                    return built
    return None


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
