import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wfxr.fires import heat

KM = 1 / 111.2  # degrees of latitude
SEEDS = range(5)


def rows(detections, lon=-120.0, lat=0.0, frp=2.0, solar_hour=1.5, seed=None):
    """From (day, km east, km north). A seed scatters them as geolocation errors do."""
    day, east, north = np.array(list(detections), float).T
    if seed is not None:
        errors = np.random.default_rng(seed).uniform(-0.15, 0.15, (2, len(day)))
        east, north = east + errors[0], north + errors[1]
    hours = 24 * day + (solar_hour - lon / 15) % 24
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2021-08-01") + pd.to_timedelta(hours, "h"),
            "lon": (lon + east * KM + 180) % 360 - 180,
            "lat": lat + north * KM,
            "frp": frp,
        }
    )


def plant(days, east=0.0, north=0.0, **options):
    """Two detections a night."""
    return rows([(day, east, north) for day in range(days)] * 2, **options)


def front(start, west=-4.0, half_width=4.0, days=4, **options):
    """A wildfire that runs east, 2 km a day."""
    across = np.arange(-half_width, half_width + 0.1, 0.4)
    steps = range(5 * days)
    return rows([(start + n // 5, west + 0.4 * n, y) for n in steps for y in across], **options)


def static_shares(*tables):
    """The share of each table that is static, when all are judged together."""
    static = heat.is_static(pd.concat(tables))
    return [part.mean() for part in np.split(static, np.cumsum([len(t) for t in tables])[:-1])]


def test_an_empty_table_and_a_lone_detection_hold_nothing_static():
    lone = rows([(0, 0, 0)])
    assert heat.is_static(lone).tolist() == [False]
    assert heat.is_static(lone[:0]).shape == (0,) and heat.is_static(lone[:0]).dtype == bool


@pytest.mark.parametrize("frp", [2.0, np.nan])
@pytest.mark.parametrize("lon", [-120, 179.999])
def test_a_works_and_a_volcano_stay_put_and_a_creeping_fire_does_not(lon, frp):
    works = rows([(day, east, 0) for day in range(7) for east in range(4)], lon, frp=frp)
    creeping = rows([(day, 0.7 * day, y) for day in range(7) for y in (50, 50.4)], lon, frp=frp)
    eruption = rows([(3, 0, 0), (3, 1, 1)], lon=-155.28, lat=19.41)
    assert static_shares(works, creeping, eruption) == [1, 0, 1]


def test_a_field_that_is_burned_every_few_afternoons_is_not_static():
    assert static_shares(rows([(day, 0, 0) for day in range(0, 60, 5)], solar_hour=13.5)) == [0]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fire_that_grows_round_a_core_that_stays_hot_is_fire_throughout(seed):
    pixels = np.mgrid[-3:4, -3:4].reshape(2, -1).T * 0.375
    radii = {0: 0.4, 1: 0.4, 2: 0.6, 3: 0.6, 4: 0.6, 5: 1.35}
    fire = [(day, *at) for day, km in radii.items() for at in pixels if np.hypot(*at) <= km]
    assert static_shares(rows(fire, frp=20.0, seed=seed)) == [0]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("days", [1, 2, 4, 10])
def test_a_new_fire_beside_an_old_plant_is_fire_and_the_plant_stays_static(days, seed):
    fire = [(63 + day, 1.1 + 0.4 * day, y) for day in range(days) for y in (-0.4, 0, 0.4)]
    assert static_shares(plant(63 + days, seed=seed), rows(fire, seed=seed)) == [1, 0]


def test_a_new_fire_is_told_from_a_plant_within_a_week_of_detections():
    assert static_shares(plant(7), rows([(6, 1, 0), (6, 1.4, 0)])) == [1, 0]


def test_a_stray_detection_of_a_plant_does_not_make_a_later_fire_there_static():
    fire = rows([(day, 1, 0) for day in (60, 61, 62)])
    assert static_shares(plant(63), fire, rows([(3, 1, 0)]))[:2] == [1, 0]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_old_plant_stays_static_beside_a_large_wildfire(seed):
    assert static_shares(plant(67, seed=seed), front(63, west=1.1, seed=seed)) == [1, 0]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_wildfire_that_burns_over_a_plant_is_fire_there_too(seed):
    works = plant(80, seed=seed)
    before, after = works[works["time"] < "2021-10-01"], works[works["time"] > "2021-10-09"]
    assert static_shares(before, front(63, west=-5, seed=seed), after) == [1, 0, 1]


@pytest.mark.parametrize("days", [7, 40])
@pytest.mark.parametrize("km", [3, 5, 20])
def test_a_faint_spot_is_no_wildfire_because_one_burns_nearby(km, days):
    nights = [day for day in range(days) if day % 4 != 3]
    faint = rows([(day, 0, 4 + km) for day in nights + nights[::2]], seed=0)
    assert static_shares(faint, front(days - 4)) == [1, 0]


@pytest.mark.parametrize("days", [7, 21, 60])
@pytest.mark.parametrize("unseen_km", [0, 2.5])
def test_a_spot_that_smoulders_inside_a_scar_is_part_of_the_fire(days, unseen_km):
    fire = front(0, west=-6, half_width=6, days=6)
    fire = fire[np.hypot(fire["lon"] + 120, fire["lat"]) >= unseen_km * KM]
    assert static_shares(fire, rows([(3 + day, 0, 0) for day in range(days)])) == [0, 0]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("side", "km", "frp"),
    [(6, 0.4, 10.0), (10, 0.4, 10.0), (10, 1.0, 5.0), (2, 0.4, 200.0)],
    ids=["refinery", "steelworks", "flare field", "large flare"],
)
def test_large_industry_is_static_within_a_week(side, km, frp, seed):
    spots = np.mgrid[:side, :side].reshape(2, -1).T * km
    passes = [(day, *spot) for day in range(7) for spot in spots] * 3
    seen = rows(passes, frp=frp, seed=seed).sample(frac=0.5, random_state=seed)
    assert static_shares(seen)[0] > 0.97


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32))
def test_the_order_of_rows_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    days = int(rng.integers(5, 70))
    plants = [plant(days, *rng.uniform(-8, 8, 2), seed=seed) for _ in range(5)]
    specks = rows(zip(rng.integers(days, size=60), *rng.uniform(-9, 9, (2, 60)), strict=True))
    table = pd.concat([*plants, specks, front(rng.integers(days), seed=seed)])
    order = rng.permutation(len(table))
    assert (heat.is_static(table.iloc[order]) == heat.is_static(table)[order]).all()


def read(path):
    found = pd.read_csv(path).query("confidence != 'l'")
    minutes = found["acq_time"] // 100 * 60 + found["acq_time"] % 100
    time = pd.to_datetime(found["acq_date"]) + pd.to_timedelta(minutes, "min")
    return found.assign(time=time, lon=found["longitude"], lat=found["latitude"])


@pytest.fixture(scope="module")
def north_america(data):
    return read(data / "viirs/train/north_america_2026.csv.gz")


def static_near(table, lat, lon, issued, days):
    """The verdicts within 0.05 degrees of a place, from the days before an issue time."""
    end = pd.Timestamp(issued)
    gap = np.maximum(abs(table["lat"] - lat), abs(table["lon"] - lon))
    known = table["time"].between(end - pd.Timedelta(days=days), end) & (gap < 1)
    return heat.is_static(table[known])[gap[known] < 0.05]


@pytest.mark.parametrize("days", [7, 90])
@pytest.mark.parametrize("morning", range(19, 27))
def test_a_real_fire_that_crept_for_a_week_before_its_run_is_fire(north_america, morning, days):
    static = static_near(north_america, 48.014, -120.848, f"2026-07-{morning}T13:00", days)
    assert len(static) > 20 and not static.any()


@pytest.mark.parametrize("morning", ["06-17", "06-29", "07-20", "08-01"])
def test_the_steelworks_of_indiana_harbor_are_static_within_a_week(north_america, morning):
    assert static_near(north_america, 41.67, -87.44, f"2026-{morning}T13:00", 7).mean() > 0.9


def test_soberanes_is_fire_throughout(data):
    table = read(data / "viirs/test/california_2016.csv.gz")
    soberanes = table["lat"].between(35.95, 36.55) & table["lon"].between(-121.95, -121.35)
    assert soberanes.sum() > 5000 and heat.is_static(table)[soberanes].mean() < 0.01
