"""How far the outlook can be trusted: burned over expected ground, for docs/model-card.md.

python pipelines/outlook_skill.py FOLDER --gaps gaps.csv --weather wind.nc --stop-early FILE ...

It takes the data options of train_bundled.py. The study `validation` issues at 06:00 and 18:00
solar time on the tiles that training set aside. Those have few towns, winds and scans, so the other
studies draw their issues from all tiles.
"""

import argparse
from pathlib import Path

import dask
import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from train_bundled import data_options, split_tiles

import wfxr
from wfxr.briefing.incidents import winds
from wfxr.cube.clock import HOUR, NIGHT, hours_of, times_of
from wfxr.cube.detections import GEOSTATIONARY
from wfxr.cube.environment import built_up
from wfxr.cube.environment.forcing import without_forcing
from wfxr.cube.environment.shapes import touched
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.grid import LONLAT, transformer
from wfxr.cube.space.projection import inside
from wfxr.evaluation.outlooks import Case
from wfxr.fires import growth
from wfxr.fires.towns import towns
from wfxr.fires.tracked import ACTIVE_HOURS, tracked
from wfxr.sources.weather.cubes import wind_notes

GOING = 30  # pixels detected within three days
EDGE = 24  # pixels
SPECK = 8  # and at most so many
RUN_KM2, OLD_DAYS, OUTAGE_HOURS = 20, 21, 3
FAINT_KM2 = 0.1  # expected in a day
WINDS = 3.5, 7  # m/s
LINES, LINE_PIXELS = 12, (5, 50)  # for each going fire; their shortest and longest
EDGES = [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1]


def issue_times(tile, hour=6):
    """Those with a detection in the last day, whose next day was wholly seen."""
    solar, first = tile.grid.lonlat(*np.divide(tile.grid.shape, 2))[0] / 15, tile.day_numbers.start
    for issued in np.arange(24 * first + 24 + round(hour - solar), 24 * tile.day_numbers.stop, 12):
        passes = issued + (NIGHT - issued - solar) % 12 + 12 * np.arange(-1, 2)
        day = (passes // 24 - first).astype(int).clip(max=len(tile.days))
        trusted = np.append(tile.hours_trusted, 0)[day] >= np.minimum(passes % 24 + 1.75, 24)
        if trusted.all() and tile.detections.until(issued).since(issued - 24):
            yield issued


def going_rows(tile, issued):
    """The last day's rows in the cells of 12 km that hold a going fire's worth."""
    rows = tile.detections.until(issued).since(issued - 24)
    cells = pd.Series(rows.row // 32 * 2**32 + rows.col // 32)
    return rows[np.flatnonzero(cells.map(cells.value_counts()) >= GOING)]


def is_beside_a_town(tile, issued):
    rows = going_rows(tile, issued)
    steps = np.array([[-6, 6, 0, 0], [0, 0, -6, 6]])[..., None]
    return built_up.CLASSES.at(tile.grid, rows.row + steps[0], rows.col + steps[1]).any()


def is_windy(tile, issued):
    if not (tile.forcing and (rows := going_rows(tile, issued))):
        return False
    wind = tile.forcing.ahead(issued, rows.lon[::10], rows.lat[::10])
    return (np.hypot(wind["u10"], wind["v10"])[:2].mean(axis=0) >= WINDS[0]).any()


def is_scanned(tile, issued):
    return len(tile.geostationary.until(issued - OUTAGE_HOURS).since(issued - OUTAGE_HOURS - 1)) > 6


def in_an_outage(cube, issued):
    end = (issued - OUTAGE_HOURS * HOUR).to_datetime64()
    is_lost = (cube["acq_sensor"] == GEOSTATIONARY) & (cube["acq_time"] >= end)
    return cube.isel(detection=~is_lost.values).assign_coords(
        scan_end=cube["scan_end"].clip(max=end)
    )


def study(tiles, model, count, keeps=None, change=None):
    """Some issues, drawn at random: each as a `Case`, its table by fire, and its new ground."""
    issues = [
        (n, t)
        for n, tile in enumerate(tiles)
        for t in issue_times(tile)
        if not keeps or keeps(tile, t)
    ]
    drawn = np.sort(np.random.default_rng(0).permutation(len(issues))[:count])
    print(f"\n{len(drawn):,} of {len(issues):,} issues", flush=True)
    for number, hours in (issues[n] for n in drawn):
        cube, issued = tiles[number].cube(), pd.Timestamp(times_of(hours))
        later = tracked(cube, issued + 24 * HOUR).compute()
        known = change(cube, issued) if change else cube
        known = known if wind_notes(known, issued)[0] else without_forcing(known)
        fires = tracked(known, issued).compute()
        case = Case(known.fire.outlook(model, as_of=issued).compute(), fires)
        table, new = case.growth(24, later)
        yield (
            case,
            table.join((facts := facts_of(fires, known))[~facts.index.duplicated()]),
            facts,
            new,
        )


def facts_of(fires, cube):
    recent = fires.detected[fires.detected.values > fires.now - 72]
    table, places = fires.table, fires.grid.lonlat(*fires.middles)
    # Beyond the tile's grid nothing is known, so a fire near its edge cannot be scored.
    off = ~fires.grid.box.pad(-EDGE).holds(fires.places["row"], fires.places["col"])
    facts = {
        "pixels": fires.total(recent.fire),
        "last_day_km2": growth.last_day(fires)["growth_km2"],
        "age_days": (fires.now - hours_of(table["first_detection"].values)) / 24,
        "scanned": table["last_geostationary"] >= fires.issued - (OUTAGE_HOURS + 1) * HOUR,
        "unconfirmed": table["status"] == "unconfirmed",
        "wind": winds(cube, fires.issued, *places)[0, :2].mean(axis=0) if "u10" in cube else np.nan,
        "is_whole": fires.total(fires.places["fire"], off) == 0,
    }
    return pd.DataFrame(facts).set_axis(table["id"])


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
    """The ground that going fires threaten: its probability, its fate, its class, and any town."""
    grid, going = case.grid, case.fires.table["fire_id"][is_going(facts)]
    maps = case.stored["burn_probability"].sel(horizon="24h").values, case.stored["fire_id"].values
    pixels = Pixels.of(maps[0], grid.box, lambda p: (p > 0) & (p < 1) & np.isin(maps[1], going))
    known = towns()[["lon", "lat"]].to_numpy().T
    places = transformer(LONLAT, grid.crs).transform(*known[:, inside(grid.lonlat_bounds, *known)])
    middles = Pixels.at(*np.floor(np.nan_to_num(grid.to_lattice(*places), posinf=0, neginf=0)))
    fates = {
        "probability": pixels.values,
        "burned": pixels.find_in(Pixels.at(new["row"], new["col"])) >= 0,
        "ground": built_up.CLASSES.at(grid, pixels.row, pixels.col),
        "is_town": pixels.find_in(middles.within(grid.box)) >= 0,
    }
    return pd.DataFrame(fates)


def report(fires):
    fires = fires[fires["is_whole"].eq(True)]
    going, over = fires["pixels"] >= GOING, fires["detected_km2"] > fires["high_km2"]
    is_clear = fires["expected_km2"] > FAINT_KM2
    groups = {
        "all fires": going | True,
        "going": going,
        f"just ran {RUN_KM2} km²": fires["last_day_km2"] >= RUN_KM2,
        "over three weeks old": fires["age_days"] > OLD_DAYS,
        "specks": fires["pixels"].between(1, SPECK),
        "between": fires["pixels"].between(SPECK + 1, GOING - 1),
        "going, light wind": going & (fires["wind"] < WINDS[0]),
        "going, fresh wind": going & fires["wind"].between(*WINDS),
        "lately scanned": fires["scanned"].eq(True),
        "only scanned": fires["unconfirmed"].eq(True),
        "only scanned, not faint": fires["unconfirmed"].eq(True) & is_clear,
    }
    rows = {
        name: {
            "cases": own.sum(),
            "burned_km2": fires["detected_km2"][own].sum(),
            "over_expected": fires["detected_km2"][own].sum() / fires["expected_km2"][own].sum(),
            "mean_range_km2": (fires["high_km2"] - fires["low_km2"])[own].mean(),
            "outgrew_it": over[own].mean(),
        }
        for name, own in groups.items()
        if own.any()
    }
    print(pd.DataFrame(rows).T.round(2).to_string(), flush=True)


def report_ground(pixels):
    sums = pixels.groupby("ground")[["burned", "probability"]].sum()
    sums = sums.rename(dict(enumerate(["dark", "suburb", "dense"])))
    print(sums.assign(over_expected=sums["burned"] / sums["probability"]).round(2).to_string())
    towns = pixels[pixels["is_town"] & pixels["probability"].between(0.1, 0.3)]
    print(f"Of {len(towns)} towns given 10 to 30%, {towns['burned'].sum()} were reached.")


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


# Which issues each keeps, and what it does to their data.
STUDIES = {
    "validation": (None, None),
    "towns": (is_beside_a_town, None),
    "wind": (is_windy, None),
    "scans": (is_scanned, None),
    "outage": (is_scanned, in_an_outage),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    data_options(parser)
    parser.add_argument("--model")
    parser.add_argument("--studies", nargs="+", default=list(STUDIES), choices=list(STUDIES))
    parser.add_argument("--issues", type=int, default=400, help="of each study, at most")
    parser.add_argument("--picture", type=Path, default=Path("docs/reliability.png"))
    args = parser.parse_args()
    model, rng = wfxr.load_model(args.model), np.random.default_rng(0)
    training, validation = split_tiles(args)
    dask.config.set(scheduler="synchronous")
    for name in args.studies:
        tiles, fires, lines, pixels = (
            validation if name == "validation" else [*validation, *training],
            [],
            [],
            [],
        )
        for case, table, facts, new in study(tiles, model, args.issues, *STUDIES[name]):
            fires.append(table)
            front = case.fires.active.front
            if (is_going(facts)[front.fire] & (front.values <= ACTIVE_HOURS)).any():
                pixels.append(pixel_fates(case, facts, new))
                lines += [random_lines(case, facts, new, rng)] if name == "validation" else []
        print(name)
        report(pd.concat(fires, ignore_index=True))
        report_ground(pd.concat(pixels))
        if lines:
            fates = {"pixels": pd.concat(pixels), "random lines": pd.concat(lines)}
            draw_reliability(fates, args.picture)


if __name__ == "__main__":
    main()
