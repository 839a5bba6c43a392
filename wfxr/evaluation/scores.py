"""Collect scores window by window, and sum them up with bootstrap intervals over fires."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from wfxr.cube.windows.crops import SCENARIOS
from wfxr.evaluation.metrics import RELIABILITY_EDGES, ScoreHistogram

Key = tuple[str, str, float]  # method, kind of mask, eta
Ratio = tuple[np.ndarray, np.ndarray]  # for each window; a score is the ratio of their sums
LEVELS = ["model", "kind", "eta", "subset", "metric"]
RESAMPLES = 1000
LARGE = 200  # pixel-days in the five days before the target
METRICS = {
    "dice": "Dice over hidden pixels, on frames where fire was hidden, at the model's threshold",
    "dice_paper": "the paper's Dice: every frame, 1 if empty, at a raw output of 0.5",
    "fill_fpr": "false positive rate over hidden pixels, at the model's threshold",
    "ap": "average precision of each window with fire on the target day, averaged",
    "ap_new": "the same, over pixels with no detection in the ten days before",
    "ap_day2": "the same as ap, two days ahead",
    "ap_day3": "the same as ap, three days ahead",
    "ap_pooled": "average precision of all windows' pixels together",
    "fpr": "false positive rate of the forecast, at a raw output of 0.5",
    "expected_over_burned": "the sum of the probabilities over the pixels that burned",
    "brier_skill": "1 minus the Brier score over that of the pixels' base rate",
}


class Scores:
    def __init__(self) -> None:
        self.windows: list[pd.DataFrame] = []  # fire, scenario, recent
        self.ratios: dict[tuple[Key, str], list[Ratio]] = defaultdict(list)
        self.pools: dict[Key, ScoreHistogram] = defaultdict(ScoreHistogram)
        self.examples: dict[str, dict[str, np.ndarray]] = {}
        self.attrs: dict[str, str] = {}

    def add(self, key: Key, ratios: Mapping[str, Ratio]) -> None:
        for metric, (above, below) in ratios.items():
            self.ratios[key, metric].append((above.astype("float32"), below.astype("float32")))

    def extend(self, later: "Scores") -> None:
        """Take in those of further windows."""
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
        windows, draws = pd.concat(self.windows, ignore_index=True), {}
        rows = []
        for subset, chosen in _subsets(windows):
            draws = dict(self._resampled(windows["fire"], chosen))
            for ((method, kind, eta), metric), (values, count, fires) in draws.items():
                default = "dilation" if metric.startswith(("dice", "fill")) else "blur"
                base = draws.get(((reference or default, kind, eta), metric))
                gain = values - base[0] if base else values * np.nan
                intervals = *_interval(values, fires), *_interval(gain, fires)
                rows.append((method, kind, eta, subset, metric, *intervals, count, fires))
        names = ["value", "low", "high", "gain", "gain_low", "gain_high", "windows", "fires"]
        rows += [
            (
                *key,
                "all",
                "ap_pooled",
                pool.average_precision(),
                *[np.nan] * 5,
                len(windows),
                windows["fire"].nunique(),
            )
            for key, pool in self.pools.items()
        ]
        table = pd.DataFrame(rows, columns=LEVELS + names)
        order = {
            level: np.array(table[level].unique(), float if level == "eta" else str)
            for level in LEVELS
        }
        table = table.astype({level: object for level in LEVELS if level != "eta"})
        result = table.set_index(LEVELS).to_xarray().reindex(order | {"eta": np.sort(order["eta"])})
        result = xr.merge([result, *self._extras()], join="outer").reindex(model=order["model"])
        return result.assign_attrs(
            self.attrs, windows=len(windows), fires=windows["fire"].nunique()
        )

    def _resampled(self, fire: pd.Series, chosen: np.ndarray) -> Iterator[tuple]:
        """Each score on the fires as they are, then on the same resamples of them."""
        codes, names = pd.factorize(fire[chosen])
        rows = np.flatnonzero(chosen)
        by_fire = sparse.csr_array((np.ones(len(rows)), (codes, rows)), (len(names), len(fire)))
        resamples = np.random.default_rng(0).multinomial(
            len(names), [1 / len(names)] * len(names), RESAMPLES
        )
        weights = np.vstack([np.ones(len(names)), resamples])

        def totals(key: Key, metric: str) -> tuple[np.ndarray, int, int]:
            above, below = (
                np.concatenate(part) for part in zip(*self.ratios[key, metric], strict=True)
            )
            with np.errstate(invalid="ignore", divide="ignore"):
                ratio = (weights @ (by_fire @ above)) / (weights @ (by_fire @ below))
            return (
                np.where(np.isfinite(ratio), ratio, np.nan),
                int((below[rows] > 0).sum()),
                int((by_fire @ below > 0).sum()),
            )

        for key, metric in self.ratios:
            values, count, fires = totals(key, metric)
            if metric == "brier":
                rate = totals(key, "base_rate")[0]
                metric, values = (
                    "brier_skill",
                    1 - values / np.where(rate > 0, rate * (1 - rate), np.nan),
                )
            if count and metric in METRICS:
                yield (key, metric), (values, count, fires)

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
            coords = {
                "example": list(self.examples),
                "panel": list(next(iter(self.examples.values()))),
            }  # type: ignore[assignment]
            yield xr.Dataset({"example_map": (("example", "panel", "row", "col"), maps)}, coords)


def _subsets(windows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    chosen = {"all": windows["recent"] >= 0}
    chosen |= {name: windows["scenario"] == n for n, name in enumerate(SCENARIOS)}
    chosen["large_fires"] = windows["recent"] >= LARGE
    chosen["small_fires"] = windows["recent"].between(1, LARGE - 1)
    return ((name, rows.to_numpy()) for name, rows in chosen.items() if rows.any())


def _interval(values: np.ndarray, fires: int) -> tuple[float, ...]:
    """The first value, and the middle 95% of the rest. Resamples of one fire are all alike."""
    rest = values[1:][np.isfinite(values[1:])]
    if fires < 2 or not len(rest):
        return values[0], np.nan, np.nan
    return values[0], *np.quantile(rest, [0.025, 0.975])
