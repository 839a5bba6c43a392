"""Collect scores window by window, and sum them up with bootstrap intervals over fires."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from wfxr.cube.windows.crops import SCENARIOS
from wfxr.evaluation.metrics import RELIABILITY_EDGES, ScoreHistogram

Key = tuple[str, str, float]  # method, kind of mask, eta
Ratio = tuple[np.ndarray, np.ndarray]  # for each window; a score is the ratio of their sums
LEVELS = ["model", "kind", "eta", "subset", "metric"]
COLUMNS = ["value", "low", "high", "gain", "gain_low", "gain_high", "std", "windows", "fires"]
RESAMPLES = 1000
LARGE_PIXEL_DAYS = 200  # in the five days before the target
METRICS = {
    "dice": "Dice over hidden pixels, on frames where fire was hidden, at the model's threshold",
    "dice_paper": "the paper's Dice: every frame, 1 if empty, at a raw output of 0.5",
    "fill_fpr": "false positive rate over hidden pixels, at the model's threshold",
    "ap": "average precision of each window in which fire followed, averaged",
    "ap_new": "the same, over pixels with no detection in the ten days before",
    "ap_day2": "the same as ap, two days ahead",
    "ap_day3": "the same as ap, three days ahead",
    "ap_pooled": "average precision of all windows' pixels together",
    "fpr": "false positive rate of the forecast, at a raw output of 0.5",
    "expected_over_burned": "the sum of the probabilities over the pixels that burned",
    "brier_skill": "1 minus the Brier score over that of the pixels' base rate",
}


class Resampled(NamedTuple):
    """One score of one method under one condition."""

    values: np.ndarray  # on the fires as they are, and then on each resample of them
    std: float  # over the windows, each with the weight that it has in the score
    windows: int  # that count towards it
    fires: int


class Scores:
    def __init__(self) -> None:
        self.windows: list[pd.DataFrame] = []  # fire and time; of a day's, also scenario and recent
        self.ratios: dict[tuple[Key, str], list[Ratio]] = defaultdict(list)
        self.pools: dict[Key, ScoreHistogram] = defaultdict(ScoreHistogram)
        self.examples: dict[str, dict[str, np.ndarray]] = {}
        self.attrs: dict[str, Any] = {}

    def add(self, key: Key, ratios: Mapping[str, Ratio]) -> None:
        for metric, (above, below) in ratios.items():
            self.ratios[key, metric].append((above.astype("float32"), below.astype("float32")))

    def extend(self, later: "Scores") -> None:
        """Take in the scores of further windows."""
        self.windows += later.windows
        self.examples |= later.examples
        for metric, ratios in later.ratios.items():
            self.ratios[metric] += ratios
        for key, pool in later.pools.items():
            self.pools[key].extend(pool)

    def to_dataset(self, reference: str | None = None) -> xr.Dataset:
        """Each score with its 95% interval, and its paired gain over the method `reference`:
        by default, dilation for reconstruction and the blurred history for forecasts.
        """
        windows = pd.concat(self.windows, ignore_index=True)
        counts = {"windows": len(windows), "fires": windows["fire"].nunique()}
        rows = {}
        for subset, chosen in _subsets(windows):
            draws = dict(self._resampled(windows["fire"], chosen))
            for (key, metric), (values, std, count, fires) in draws.items():
                default = "dilation" if metric.startswith(("dice", "fill")) else "blur"
                base = draws.get(((reference or default, *key[1:]), metric))
                gain = values - (base.values if base else np.nan)
                intervals = *_interval(values, fires), *_interval(gain, fires)
                rows[*key, subset, metric] = *intervals, std, count, fires
        for key, pool in self.pools.items():
            pooled = pool.average_precision()  # which has no interval, and no gain
            rows[*key, "all", "ap_pooled"] = pooled, *[np.nan] * 6, *counts.values()
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=LEVELS), COLUMNS)
        order = {level: np.array(table.index.unique(level).tolist()) for level in LEVELS}
        order["eta"] = np.sort(order["eta"])
        result = xr.merge([table.to_xarray().reindex(order), *self._extras()], join="outer")
        result = result.reindex(model=order["model"]).assign_attrs(self.attrs, **counts)
        return result.assign(window_value=self._by_window(result, windows))

    def _by_window(self, result: xr.Dataset, windows: pd.DataFrame) -> xr.DataArray:
        """Each window's own scores, which are NaN where it has none."""
        axes = {level: result.indexes[level] for level in LEVELS if level != "subset"}
        values = np.full((*map(len, axes.values()), len(windows)), np.nan, "float32")
        for (key, metric), ratios in self.ratios.items():
            is_scored = all(map(operator.contains, axes.values(), (*key, metric)))
            if is_scored and metric != "brier_skill":  # which needs a base rate
                above, below = np.concatenate(ratios, axis=1)
                place = tuple(map(pd.Index.get_loc, axes.values(), (*key, metric)))
                np.divide(above, below, out=values[place], where=below > 0)
        facts = {f"window_{name}": ("window", np.asarray(own)) for name, own in windows.items()}
        return xr.DataArray(values, axes | facts, [*axes, "window"])

    def _resampled(self, fire: pd.Series, chosen: np.ndarray) -> Iterator[tuple[Any, Resampled]]:
        """Each score on the fires as they are, then on the same resamples of them."""
        codes, names = pd.factorize(fire[chosen])
        rows = np.flatnonzero(chosen)
        by_fire = sparse.csr_array((np.ones(len(rows)), (codes, rows)), (len(names), len(fire)))
        equal = np.full(len(names), 1 / len(names))
        resamples = np.random.default_rng(0).multinomial(len(names), equal, RESAMPLES)
        weights = np.vstack([np.ones(len(names)), resamples])

        def totals(key: Key, metric: str) -> Resampled:
            above, below = np.concatenate(self.ratios[key, metric], axis=1)
            with np.errstate(invalid="ignore", divide="ignore"):
                ratio = (weights @ (by_fire @ above)) / (weights @ (by_fire @ below))
                own = rows[below[rows] > 0]
                squares = (above[own] / below[own] - ratio[0]) ** 2
                std = np.sqrt(squares @ below[own] / below[own].sum())
            ratio[np.isinf(ratio)] = np.nan
            return Resampled(ratio, std, len(own), np.sum(by_fire @ below > 0))

        for key, metric in self.ratios:
            score = totals(key, metric)
            if metric == "brier_skill":  # whose ratios are those of the Brier score
                rate = totals(key, "base_rate").values
                variance = np.where(rate > 0, rate * (1 - rate), np.nan)
                score = score._replace(values=1 - score.values / variance, std=np.nan)
            if score.windows and metric in METRICS:
                yield (key, metric), score

    def _extras(self) -> Iterator[xr.Dataset]:
        if self.pools:
            keys = pd.MultiIndex.from_tuples(self.pools, names=LEVELS[:3])
            counts = np.stack([pool.reliability for pool in self.pools.values()])
            names = ["bin_pixels", "bin_expected", "bin_burned"]
            variables = {name: (("key", "bin"), counts[:, n]) for n, name in enumerate(names)}
            coords = xr.Coordinates.from_pandas_multiindex(keys, "key")
            yield xr.Dataset(variables, coords).assign_coords(bin=RELIABILITY_EDGES[:-1]).unstack()
        if self.examples:
            maps = [list(panels.values()) for panels in self.examples.values()]
            panels = list(next(iter(self.examples.values())))
            labels = {"example": list(self.examples), "panel": panels}
            yield xr.Dataset({"example_map": (("example", "panel", "row", "col"), maps)}, labels)


def _subsets(windows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    yield "all", np.ones(len(windows), bool)
    if "scenario" in windows:  # an outlook's windows have none
        chosen = {name: windows["scenario"] == name for name in SCENARIOS}
        chosen["large_fires"] = windows["recent"] >= LARGE_PIXEL_DAYS
        chosen["small_fires"] = windows["recent"].between(1, LARGE_PIXEL_DAYS - 1)
        yield from ((name, rows.to_numpy()) for name, rows in chosen.items() if rows.any())


def _interval(values: np.ndarray, fires: int) -> tuple[float, ...]:
    """The first value, and the middle 95% of the rest. Resamples of one fire are all alike."""
    rest = values[1:][np.isfinite(values[1:])]
    if fires < 2 or not len(rest):
        return values[0], np.nan, np.nan
    return values[0], *np.quantile(rest, [0.025, 0.975])
