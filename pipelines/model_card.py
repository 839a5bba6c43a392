"""The daily forecast's figures in docs/model-card.md.

python pipelines/model_card.py test TEST_FOLDER --gaps gaps.csv
python pipelines/model_card.py wsts WSTS_FIRE
"""

import argparse

import numpy as np
import pandas as pd

import wfxr
from wfxr.evaluation.metrics import average_precision
from wfxr.evaluation.protocol import refuse_trained, score_windows, windows_for
from wfxr.evaluation.report import as_table
from wfxr.evaluation.scores import Scores

SHIFT = 20  # pixels, so that a window's position says little about hidden fire
ROWS = [
    ("all", metric)
    for metric in ("ap", "ap_new", "ap_day2", "ap_day3", "brier_skill", "expected_over_burned")
]
ROWS += [("large_fires", "ap"), ("small_fires", "ap")]


def scored(windows, models, conditions):
    scores = Scores()
    score_windows(scores, windows, models, conditions, shift=SHIFT)
    return scores


def test(folder, gaps, models):
    fires = wfxr.open_fires(folder, gaps=gaps)
    refuse_trained(fires, models)
    windows = windows_for(fires, models, None, 0)
    windows = windows.subset(windows.index.query("recent > 0"))
    scores = scored(windows, models, [("block", 0), ("block", 0.8)])
    for reference in ("blur", "two-stage, recovered"):
        table = (
            as_table(scores.to_dataset(reference))
            .set_index(["eta", "subset", "metric", "model"])
            .sort_index()
        )
        print(f"\nPaired with {reference}")
        for eta, rows in ((0, ROWS), (0.8, ROWS[:1])):
            for row in rows:
                part = table.loc[eta, *row]
                ours = part.loc[models[0].name]
                values = ", ".join(
                    f"{name} {part.value.get(name, np.nan):.3f}"
                    for name in (models[0].name, reference, "persistence")
                )
                print(
                    f"  eta {eta}, {row}: {values}; "
                    f"gain {ours.gain:+.3f} ({ours.gain_low:+.3f} to {ours.gain_high:+.3f}); "
                    f"{ours.windows} windows, {ours.fires} fires"
                )


def wsts(path, _, models):
    """Whole images of one fire. With one fire, intervals can only be over its days."""
    cube = wfxr.open_wsts(path).load()
    inputs = {"as stored": cube, "with cloud marked": cube.fire.occlude_by_reflectance()}
    rows = {}
    for day in range(5, cube.sizes["time"]):
        if (truth := cube.active_fire.values[day] == 1).any():
            rows[day] = {
                (how, model.name): average_precision(
                    past.isel(time=slice(day)).fire.forecast(model).fire_probability.values[0],
                    truth,
                )
                for how, past in inputs.items()
                for model in (*models, wfxr.load_model("blur"), wfxr.load_model("persistence"))
            }
    table = pd.DataFrame(rows).T
    resamples = np.random.default_rng(0).integers(len(table), size=(1000, len(table)))
    print(f"AP over {len(table)} days, and the first model's paired gain")
    for how, name in table:
        gain = (table[how, models[0].name] - table[how, name]).to_numpy()
        low, high = np.quantile(gain[resamples].mean(axis=1), [0.025, 0.975])
        print(
            f"  {how}, {name}: {table[how, name].mean():.3f}; "
            f"{gain.mean():+.3f} ({low:+.3f} to {high:+.3f})"
        )


if __name__ == "__main__":
    parts = {"test": test, "wsts": wsts}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("data")
    parser.add_argument("--gaps")
    parser.add_argument("--model", nargs="+", default=["default", "two-stage"])
    args = parser.parse_args()
    parts[args.part](args.data, args.gaps, [wfxr.load_model(name) for name in args.model])
