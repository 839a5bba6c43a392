"""How far the outlook can be trusted, on the tiles that training set aside: for docs/model-card.md.

python pipelines/outlook_skill.py FOLDER --gaps gaps.csv --weather wind.nc --stop-early FILE ...

It takes the data options of train_bundled.py, and issues at 06:00 and 18:00 solar time.
"""

import argparse
from functools import lru_cache
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from train_bundled import data_options, split_tiles

import wfxr
from wfxr.cube.clock import HOUR, NIGHT, hours_of, times_of
from wfxr.cube.environment.forcing import without_forcing
from wfxr.cube.environment.shapes import touched
from wfxr.cube.pixels import Pixels
from wfxr.evaluation.outlooks import Case
from wfxr.fires import growth
from wfxr.fires.tracked import ACTIVE_HOURS, tracked
from wfxr.sources.weather.cubes import wind_notes

HOURS = (12, 24, 72)
GOING = 30  # pixels detected within three days
EDGE = 24  # pixels
RUN_KM2, OLD_DAYS = 20, 21
LINES, LINE_PIXELS = 12, (5, 50)  # for each going fire; their shortest and longest
EDGES = [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1]


def issue_times(tile):
    """Those with a detection in the last day, and the horizons that were wholly seen."""
    solar, first = tile.grid.lonlat(*np.divide(tile.grid.shape, 2))[0] / 15, tile.day_numbers.start
    for issued in np.arange(24 * first + 24 + round(6 - solar), 24 * tile.day_numbers.stop, 12):
        passes = issued + (NIGHT - issued - solar) % 12 + 12 * np.arange(-1, HOURS[-1] // 12)
        day = (passes // 24 - first).astype(int).clip(max=len(tile.days))
        trusted = np.append(tile.hours_trusted, 0)[day] >= np.minimum(passes % 24 + 1.75, 24)
        sound = [hours for hours in HOURS if trusted[: 1 + hours // 12].all()]
        if sound and tile.detections.until(issued).since(issued - 24):
            yield pd.Timestamp(times_of(issued)), (issued + solar) % 24 < 12, sound


def cases(tile, model, every):
    """Each issue as a `Case`, with its facts by fire, and the truth at each horizon."""
    cube = tile.cube()
    fires_at = lru_cache(8)(lambda time: tracked(cube, time).compute())
    for issued, is_morning, sound in list(issue_times(tile))[::every]:
        known = cube if wind_notes(cube, issued)[0] else without_forcing(cube)
        case = Case(known.fire.outlook(model, as_of=issued).compute(), fires := fires_at(issued))
        recent = fires.detected[fires.detected.values > fires.now - 72]
        facts = pd.DataFrame(
            {
                "tile": tile.name,
                "issued": issued,
                "morning": is_morning,
                "pixels": fires.total(recent.fire),
                "last_day_km2": growth.last_day(fires)["growth_km2"],
                "age_days": (fires.now - hours_of(fires.table["first_detection"].values)) / 24,
            }
        ).set_axis(fires.table["id"])
        # Beyond the tile's grid nothing is known, so a fire near its edge cannot be scored.
        off = ~fires.grid.box.pad(-EDGE).holds(fires.places["row"], fires.places["col"])
        facts["is_whole"] = fires.total(fires.places["fire"], off) == 0
        yield case, facts, {h: case.growth(h, fires_at(issued + h * HOUR)) for h in sound}


def is_going(facts):
    return ((facts["pixels"] >= GOING) & facts["is_whole"]).to_numpy()


def random_lines(case, facts, new, rng):
    """Lines near going fires that start off burned ground: each one's probability, and its fate."""
    front = case.fires.active.front
    front = front[is_going(facts)[front.fire] & (front.values <= ACTIVE_HOURS)]
    front = pd.DataFrame({"fire": front.fire, "row": front.row, "col": front.col})
    starts = front.groupby("fire").sample(LINES, replace=True, random_state=rng)[["col", "row"]]
    starts = starts.to_numpy() + rng.normal(0, 10, starts.shape)
    angle, length = rng.uniform(0, 7, len(starts)), rng.uniform(*LINE_PIXELS, len(starts))
    ends = starts + length[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    lines = shapely.linestrings(np.stack([starts, ends], axis=1))
    assets = gpd.GeoDataFrame(geometry=case.grid.from_lattice(lines), crs=case.grid.crs)
    number, *pixels = touched(lines, case.grid.box)
    hit = pd.MultiIndex.from_arrays(pixels).isin(pd.MultiIndex.from_frame(new[["row", "col"]]))
    probability = case.stored.fire.exposure(assets)["probability_24h"].fillna(0)
    table = pd.DataFrame(
        {"probability": probability, "burned": np.bincount(number, hit, len(lines)) > 0}
    )
    return table[probability < 1]


def pixel_fates(case, facts, new):
    pixels, whole = case.expected.pixels, case.fires.table["fire_id"][facts["is_whole"].values]
    pixels = pixels[(pixels.values[0] < 1) & np.isin(pixels.fire, whole)]
    hit = pixels.find_in(Pixels.at(new["row"], new["col"])) >= 0
    return pd.DataFrame({"probability": pixels.values[case.expected.step], "burned": hit})


def report(fires):
    fires = fires[fires["is_whole"].eq(True)]
    going, over = fires["pixels"] >= GOING, fires["detected_km2"] > fires["high_km2"]
    fires = fires.assign(over=over, over_by_morning=over[fires["morning"]].astype(float))
    groups = {
        "all fires": going | True,
        "going": going,
        f"just ran {RUN_KM2} km²": fires["last_day_km2"] >= RUN_KM2,
        "over three weeks old": fires["age_days"] > OLD_DAYS,
        "new afternoon specks": ~fires["morning"]
        & (fires["age_days"] < 0.5)
        & (fires["pixels"] <= 3),
        "Mississippi Delta": fires["tile"].str.endswith("-92_32"),
    }
    for name, chosen in groups.items():
        by_horizon = fires[chosen].groupby("hours")
        table = by_horizon[["expected_km2", "detected_km2"]].sum().assign(cases=by_horizon.size())
        table["ratio"] = table["expected_km2"] / table["detected_km2"]
        table["outgrew"] = by_horizon["over"].mean()
        table["outgrew, mornings"] = by_horizon["over_by_morning"].mean()
        print(f"\n{name}\n{table.round(3).to_string()}")


def draw_reliability(fates, path):
    figure, axes = plt.subplots(figsize=(4.6, 4.2), layout="constrained")
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for name, table in fates.items():
        bins = table.groupby(pd.cut(table["probability"], EDGES), observed=True)
        means = bins.mean().assign(count=bins.size())
        print(f"\n{name}, within 24 hours\n{means.round(3).to_string()}")
        axes.plot(*means.query("count >= 30")[["probability", "burned"]].T.values, "o-", label=name)
    axes.set(xlabel="probability within 24 hours", ylabel="share that burned")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    data_options(parser)
    parser.add_argument("--model")
    parser.add_argument("--every", type=int, default=1, help="take every nth issue; an odd number")
    parser.add_argument("--picture", type=Path, default=Path("docs/reliability.png"))
    args = parser.parse_args()
    model, rng = wfxr.load_model(args.model), np.random.default_rng(0)
    fires, lines, pixels = [], [], []
    for tile in split_tiles(args)[1]:
        for case, facts, truths in cases(tile, model, args.every):
            fires += [table.join(facts).assign(hours=h) for h, (table, _) in truths.items()]
            if 24 in truths and is_going(facts)[case.fires.front["fire"]].any():
                lines.append(random_lines(case, facts, truths[24][1], rng))
                pixels.append(pixel_fates(case, facts, truths[24][1]))
    report(pd.concat(fires, ignore_index=True))
    draw_reliability({"pixels": pd.concat(pixels), "random lines": pd.concat(lines)}, args.picture)


if __name__ == "__main__":
    main()
