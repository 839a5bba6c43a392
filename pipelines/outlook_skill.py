"""The outlook's figures in docs/model-card.md, on the fires that training set aside.

python pipelines/outlook_skill.py FOLDER --gaps gaps.csv --weather wind.nc --stop-early FILE

It takes the data options of train_bundled.py, and so finds the same validation fires.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import ndimage
from train_bundled import data_options, split

import wfxr
from wfxr.cube.windows.half_days import Detections
from wfxr.evaluation.metrics import ScoreHistogram, average_precision
from wfxr.models.contract import days_ahead, horizons
from wfxr.training import augment, occlusion
from wfxr.training.fit import training_windows
from wfxr.training.targets import targets
from wfxr.training.windows import Windows

GOING, LARGE = 30, 200  # pixel-days in the last five days
SIZES = 64, 128  # pixels, of the windows round small and large fires
HOURS = (12, 24, 72)
SPEEDS = range(2, 20, 2)


def issues(fires, stage):
    """Each going fire at 06:00 and 18:00 solar time, as all and as some satellites saw it."""
    variables = training_windows(fires, stage, SIZES[0]).variables
    shape = {"history": stage.reads.days, "leads": 3, "size": SIZES[0]}
    windows = Windows(fires, variables, placement="centroid", part_days=True, **shape)
    windows = windows.subset(windows.index[windows.index["recent"] >= GOING])
    rng = np.random.default_rng(0)
    for number, recent in enumerate(windows.index["recent"]):
        fire, windows.size = windows.fire(number), SIZES[recent >= LARGE]
        longitude, at_work = fire.grid.lonlat(0, 0)[0], fire.at_work[windows.day(number)]
        hours = {"morning": 6 - longitude / 15, "evening": 18 - longitude / 15, "midnight": 0}
        for when, hour in hours.items():
            sound = fire.hours_trusted[windows.day(number)]
            if hour % 24 > sound or (when == "midnight" and (sound < 24 or number % 2)):
                continue
            most = int(at_work.sum())
            for count in {int(rng.integers(most)) + 1, most} if most else ():
                chosen = rng.permutation(np.flatnonzero(at_work))[:count]
                place = windows.place(number, (0, 0), hour % 24)
                truth = augment.redraw(fire, *place, np.isin(range(len(at_work)), chosen), rng)
                facts = {"fire": fire.name, "day": fire.days[windows.day(number)], "when": when}
                facts |= {"satellites": count, "all": count == most, "recent": recent}
                yield facts, truth


def cases(fires, stage):
    """One row for each issue and horizon whose truth is known."""
    rng, rows = np.random.default_rng(0), []
    for facts, truth in issues(fires, stage):
        shown, shape = truth.history(stage.reads.days), truth.box.shape
        found, outputs = Detections.of(shown), horizons(HOURS)
        facts["growing"] = (found.age < 24).sum() > ((found.age >= 24) & (found.age < 48)).sum()
        ground = np.broadcast_to(~(shown["burn_day"][-1] < shown.days.start), shape).copy()
        ground[found.row, found.col] = False
        if facts["when"] == "midnight":  # tomorrow's forecast, on all ground, with most hidden
            masks = [occlusion.draw("block", 0.8, shape[0], rng) for _ in shown.days]
            shown, outputs, ground = shown.hide(np.stack(masks)), days_ahead(1), True
        burned = targets(outputs, truth, shown)
        if not (scored := np.isfinite(burned) & ground).any():
            continue
        versions = {"guess": shown}
        if facts["all"] and np.isfinite(shown.survey.forcing.get("u10", np.nan)).any():
            versions["windless"] = replace(shown, survey=replace(shown.survey, forcing={}))
        x = np.stack([stage.encode(version) for version in versions.values()])
        maps = dict(zip(versions, stage.probabilities(x, outputs), strict=True))
        maps["blur"] = blurred_history(found, shape)
        for n in np.flatnonzero(scored.any(axis=(1, 2))):
            values = {name: planes[n][scored[n]] for name, planes in maps.items()}
            rows.append(facts | values | {"hours": HOURS[n], "truth": burned[n][scored[n]] == 1})
    table = pd.DataFrame(rows)
    return table.assign(expected=table.guess.map(np.sum), burned=table.truth.map(np.sum))


def blurred_history(found, shape):
    faded = np.zeros(shape, "float32")
    np.maximum.at(faded, (found.row, found.col), 0.4 ** (found.age / 24) * (found.age < 120))
    return [ndimage.gaussian_filter(faded, sigma, truncate=8) for sigma in (1.0, 1.5, 2.5)]


def histogram(rows, column="guess"):
    counts = ScoreHistogram()
    counts.add(np.concatenate(rows[column].tolist()), np.concatenate(rows.truth.tolist()))
    return counts


def with_interval(by_fire, score):
    """A score of sums over fires, with its 95% bootstrap interval."""
    count = len(by_fire)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, 1000)
    low, high = np.nanquantile([score(np.tensordot(d, by_fire, 1)) for d in draws], [0.025, 0.975])
    return f"{score(by_fire.sum(axis=0)):.3f} ({low:.3f} to {high:.3f}), {count} fires"


def ap_ratio(counts):
    return ScoreHistogram.precision(*counts[0]) / ScoreHistogram.precision(*counts[1])


def print_skill(outlooks):
    print("Mean AP where five pixels or more burned, and pooled AP: model, blurred history")
    for hours, rows in outlooks[outlooks["all"]].groupby("hours"):
        grew = rows[rows.burned >= 5]
        mean = [
            np.mean(list(map(average_precision, grew[c], grew.truth))) for c in ("guess", "blur")
        ]
        pooled = [histogram(rows, column).average_precision() for column in ("guess", "blur")]
        print(f"  {hours} h, {len(grew)} cases:", *np.round([*mean, *pooled], 3))


def print_wind_gain(outlooks):
    print("Pooled AP with wind, over that without")
    for hours, rows in outlooks.dropna(subset="windless").groupby("hours"):
        counts = [
            [(h.pixels, h.burned) for h in (histogram(own), histogram(own, "windless"))]
            for _, own in rows.groupby("fire")
        ]
        gain = with_interval(np.array(counts), ap_ratio)
        print(f"  {hours} h: {gain}")


def print_calibration(outlooks, hidden):
    day = outlooks[outlooks.hours == 24]
    groups = {f"{hours} h": rows for hours, rows in outlooks.groupby("hours")}
    groups |= {f"{count} satellites": rows for count, rows in day.groupby("satellites")}
    groups |= dict(iter(day.groupby("when")))
    groups |= {"small": day[day.recent < LARGE], "large": day[day.recent >= LARGE]}
    groups |= {"growing": day[day.growing], "fading": day[~day.growing], "80% hidden": hidden}
    print("Expected over burned, at 24 hours unless stated")
    for name, rows in groups.items():
        sums = rows.groupby("fire")[["expected", "burned"]].sum().to_numpy()
        print(f"  {name}: {with_interval(sums, lambda total: total[0] / total[1])}")


def print_worst(outlooks):
    day = outlooks[outlooks["all"] & (outlooks.hours == 24)]
    day = day.assign(error=day.expected - day.burned).sort_values("error")
    columns = ["fire", "day", "when", "recent", "expected", "burned"]
    print("The worst misses and false alarms at 24 hours, in pixels")
    for rows in (day, day[::-1]):
        print(
            rows.drop_duplicates("fire")[columns]
            .head(3)
            .to_string(index=False, float_format="%.0f")
        )


def draw_reliability(outlooks, path):
    figure, panels = plt.subplots(
        1, len(HOURS), figsize=(9, 3.3), sharey=True, layout="constrained"
    )
    for panel, (hours, rows) in zip(panels, outlooks.groupby("hours"), strict=True):
        pixels, expected, burned = histogram(rows).reliability
        enough = pixels >= 100
        panel.axline((0, 0), slope=1, color="0.7", linewidth=1)
        panel.plot(expected[enough] / pixels[enough], burned[enough] / pixels[enough], "o-")
        panel.set(title=f"Within {hours} hours", xlabel="Probability", xlim=(0, 1), ylim=(0, 1))
    panels[0].set_ylabel("Share of new ground that burned")
    figure.savefig(path, dpi=110)


def print_wind_response(fires, model, outlooks):
    """The largest fires at their largest, through the public interface."""
    largest = outlooks.query("when == 'morning'").sort_values("recent", ascending=False)
    print(f"At 24 hours, in west winds of {SPEEDS.start} to {SPEEDS[-1]} m/s")
    for row in largest.drop_duplicates("fire").head(8).itertuples():
        fire = fires[row.fire]
        issued = row.day + pd.Timedelta(hours=round(6 - fire.grid.lonlat(0, 0)[0] / 15) % 24)
        cube = fire.cube()
        winds = [*((speed, 270) for speed in SPEEDS), (10, 90)]
        area, east = np.transpose([spread(cube, model, issued, *wind) for wind in winds])
        print(
            f"  {row.fire}: {area[0]:.0f} to {area[-2]:.0f} km2, "
            f"always larger: {(np.diff(area[:-1]) > 0).all()}, "
            f"always further east: {(np.diff(east[:-1]) > 0).all()}; "
            f"reversing 10 m/s moves it {east[SPEEDS.index(10)] - east[-1]:.1f} km"
        )


def spread(cube, model, issued, speed, direction):
    """The expected area in km2, and the easting of its centre in km."""
    outlook = cube.fire.assume_wind(speed, direction).fire.outlook(model, as_of=issued)
    day = outlook.burn_probability.sel(horizon=pd.Timedelta(hours=24)).compute()
    return float(day.sum()) * 0.375**2, float(day.x.weighted(day.sum("y")).mean()) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    data_options(parser)
    parser.add_argument("--model", default="default")
    parser.add_argument("--figure", type=Path, default=Path("reliability.png"))
    args = parser.parse_args()
    model, fires = wfxr.load_model(args.model), split(args)[1]
    table = cases(fires, model.forecaster)
    outlooks, hidden = table[table.when != "midnight"], table[table.when == "midnight"]
    print_skill(outlooks)
    print_wind_gain(outlooks)
    print_calibration(outlooks, hidden)
    print_worst(outlooks)
    draw_reliability(outlooks, args.figure)
    print_wind_response(fires, model, outlooks)


if __name__ == "__main__":
    main()
