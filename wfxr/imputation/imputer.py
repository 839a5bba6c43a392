"""A trained ensemble, and its model file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
import xarray as xr

from wfxr.cube.space.grid import Grid
from wfxr.errors import ModelError
from wfxr.imputation.cmiwae import CMIWAE
from wfxr.imputation.neighbours import Neighbours
from wfxr.imputation.record import Record, Scale, Scaling
from wfxr.io.staging import LocalPath
from wfxr.models import container, devices

NETWORKS: dict[str, Any] = {"neighbours": Neighbours, "cmiwae": CMIWAE}


@dataclass(frozen=True, eq=False)
class Imputer:
    """Networks that each learned from all years but their own validation years."""

    architecture: str
    settings: Mapping[str, Any]
    grid: Grid
    scaling: Scaling
    thresholds: np.ndarray
    networks: Sequence[Any] = ()
    trained_on: Mapping[str, Any] = field(default_factory=dict)

    def build(self) -> Any:
        """A network with fresh weights."""
        network = NETWORKS[self.architecture]
        return network(len(self.scaling), self.grid.shape, self.thresholds, **self.settings)

    def cdf(self, ds: xr.Dataset, seed: int = 0, device: str | None = None) -> np.ndarray:
        """The CDFs, (time, variable, threshold, y, x), of the months with gaps. Each month, the
        networks are weighted by the likelihood that they give to its seen values.
        """
        rows, cols = self._place(ds)
        height, width = self.grid.shape
        margins = {"y": (rows.start, height - rows.stop), "x": (cols.start, width - cols.stop)}
        record = Record.of(ds.pad(margins), self.scaling)
        self._check_history(record)
        cdf = np.zeros((len(record.months), *self.thresholds.shape, *self.grid.shape), "float32")
        device = devices.resolve(device)
        networks = [devices.ready(network, device) for network in self.networks]
        for step in np.flatnonzero((np.isnan(record.values) & record.region).any((1, 2, 3))):
            visible, month = record.values[step], record.months[step]
            sample = networks[0].inputs(record, step, visible, None), month % 12, visible
            batch = [torch.as_tensor(part, device=device)[None] for part in sample]
            with torch.no_grad(), torch.random.fork_rng():
                torch.manual_seed(hash((seed, int(month))))
                cdfs, evidence = zip(*(n.predict(*batch) for n in networks), strict=True)
                weights = torch.cat(evidence).softmax(0)
                cdf[step] = torch.tensordot(weights, torch.cat(cdfs), 1).cpu().numpy()
        return cdf[..., rows, cols]

    def save(self, path: LocalPath, *, overwrite: bool = False) -> None:
        """Write a safetensors model file."""
        description = {
            "architecture": self.architecture,
            "settings": self.settings,
            "grid": asdict(self.grid),
            "scaling": self.scaling,
            "thresholds": self.thresholds.tolist(),
            "trained_on": self.trained_on,
        }
        container.write(path, "imputer", description, self.networks, overwrite=overwrite)

    @classmethod
    def load(cls, path: LocalPath) -> Imputer:
        with container.read(path, "imputer") as (entry, weights):
            name, settings = entry["architecture"], dict(entry["settings"])
            scaling = {k: Scale(*map(float, v)) for k, v in entry["scaling"].items()}
            thresholds = checked_thresholds(entry["thresholds"])
            trained_on = {"summary": "", **entry["trained_on"]}
            trained_on["years"] = int(trained_on["years"])
            blank = cls(name, settings, Grid(**entry["grid"]), scaling, thresholds, (), trained_on)
            if not 0 < math.prod(blank.grid.shape) * len(blank.scaling) <= 1e8:
                raise ModelError("its grid is past the limit of any table.")
            members = [weights[number] for number in range(max(len(weights), 1))]
            networks = [container.restore(blank.build, blank.settings, w) for w in members]
            return replace(blank, networks=networks)

    def __repr__(self) -> str:
        count = sum(weights.numel() for weights in self.networks[0].parameters())
        title = f"<Imputer {self.architecture}: {len(self.networks)} x {count:,} parameters>"
        reads = ", ".join(self.scaling)
        return f"{title}\n  reads: cnt, ba, {reads}\n  trained on: {self.trained_on['summary']}"

    def _check_history(self, record: Record) -> None:
        needed = max(self.trained_on["years"] * 3 // 4, 3)
        if self.networks[0].rehides and len(record.seen_years) < needed:
            raise ModelError(
                f"The model takes each cell's normals from the records, so it needs {needed} years "
                f"or more, but there are {len(record.seen_years)}. Give the earlier tables too."
            )

    def _place(self, ds: xr.Dataset) -> tuple[slice, slice]:
        """Where the records lie in the grid that was learned."""
        grid, (rows, cols) = Grid.of(ds), self.grid.index(ds["x"][0], ds["y"][0])
        window = slice(int(rows), int(rows) + grid.height), slice(int(cols), int(cols) + grid.width)
        pairs = (grid.y, self.grid.y[window[0]]), (grid.x, self.grid.x[window[1]])
        tolerance = self.grid.dx / 20
        if not all(a.shape == b.shape and np.allclose(a, b, 0, tolerance) for a, b in pairs):
            west, south, east, north = self.grid.bounds
            raise ModelError(
                f"The model knows cells of {self.grid.dx:g} from x {west:g} to {east:g} and y "
                f"{south:g} to {north:g}. These records lie elsewhere: train a model on them."
            )
        return window


def checked_thresholds(thresholds: Any) -> np.ndarray:
    rows = [np.asarray(row, float) for row in thresholds]
    are_alike = len(rows) == 2 and rows[0].ndim == 1 and rows[0].shape == rows[1].shape
    if not (are_alike and all(_rises_from_zero(row) for row in rows)):
        expected = "two lists of one length, for cnt and ba, that rise from 0"
        raise ModelError(f"Thresholds are {expected}.")
    return np.array(rows)


def _rises_from_zero(row: np.ndarray) -> bool:
    return len(row) > 1 and row[0] == 0 and bool((np.diff(row) > 0).all())
