"""What a reader of the briefing sees, in a browser."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from playwright.sync_api import sync_playwright

import wfxr
from wfxr.briefing import words
from wfxr.briefing.page import render
from wfxr.briefing.svg import WIDTH

NAME = '=1+1</script><img src=x onerror="alert(1)">'
GALE = {"as_of": "2021-11-09T14:00Z", "wind": (20, 40)}
SIZES = {"desktop": (1280, 900), "phone": (360, 800), "A4": (718, 1040)}
ALL_CLEAR = ("No fire is burning", "0 fires", "under 10%", "<1%")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def read(browser):
    """Open a briefing, which must fetch nothing, raise nothing and fit its width."""

    def read(folder, size="desktop", **options):
        width, height = SIZES[size]
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.emulate_media(media="print" if size == "A4" else "screen")
        requests, errors = [], []
        page.on("request", requests.append)
        page.on("pageerror", errors.append)
        page.goto((folder / "briefing.html").as_uri())
        assert [r for r in requests[1:] if not r.url.startswith("data:")] == errors == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
        return page

    return read


@pytest.fixture(scope="module")
def coast(tmp_path_factory):
    """Two simulated fires run towards the sea at Malibu. A field burns inland."""
    rng, rows, folder = np.random.default_rng(0), [], tmp_path_factory.mktemp("coast")
    for step, time in enumerate(pd.date_range("2021-11-08 09:30", periods=3, freq="12h")):
        for lon, lat, size in ((-118.72, 34.15, 1), (-118.58, 34.13, 0.6)):
            middle, spread = (lon - 0.022 * step * size, lat - 0.034 * step * size), 0.012 * size
            places = pd.DataFrame(rng.normal(middle, spread, (int(90 * size), 2)))
            times = {"acq_date": time.date(), "acq_time": time.strftime("%H%M"), "frp": 30}
            rows.append(places.set_axis(["longitude", "latitude"], axis=1).assign(**times))
    rows.append(rows[2][:1].assign(longitude=-119, latitude=34.3, frp=2))
    pd.concat(rows).to_csv(folder / "fires.csv", index=False)
    shapes = {
        "Far school": shapely.Point(-117, 35),
        "Coast Highway": shapely.LineString([(-118.9, 34.045), (-118.78, 34.025), (-118.6, 34.04)]),
        "Upwind mast": shapely.Point(-118.62, 34.26),
        NAME: shapely.Point(-118.742, 34.116),
    }
    assets = gpd.GeoDataFrame(
        {"name": list(shapes), "=1+1": 0}, geometry=list(shapes.values()), crs=4326
    )
    return folder / "fires.csv", assets


@pytest.fixture(scope="module")
def gale(coast, tmp_path_factory):
    fires, assets = coast
    mapped = gpd.GeoDataFrame(
        {"name": [NAME]}, geometry=[shapely.Point(-118.6, 34.11).buffer(0.004)], crs=4326
    )
    wfxr.run_outlook(
        fires, out := tmp_path_factory.mktemp("gale"), assets=assets, perimeters=mapped, **GALE
    )
    return out


@pytest.mark.parametrize("size", SIZES)
def test_a_coastal_fire_in_a_gale(read, gale, size):
    page = read(gale, size)
    lead = page.inner_text(".lead")
    assert lead.startswith("2 fires are going. Also seen:") and "Fire has reached Agoura" in lead
    assert "1 has been reached by fire" in lead and "1 is not assessed" in lead
    assert "WHAT-IF" in page.inner_text("h1") and "COLD START" in page.inner_text(".alert")
    first = page.inner_text("#assets tbody tr >> nth=0")
    assert NAME in first and "reached: 100%" in first and not page.locator("img").count()
    towns = [text.partition(":")[0] for text in page.locator("#towns li").all_inner_texts()]
    assert "Malibu, CA" in towns and len(towns) == len(set(towns))

    card = page.locator("#fire-1")
    card.scroll_into_view_if_needed()
    assert card.locator("h4").all_text_contents() == ["Now", "Ahead", "Fire weather", "In reach"]
    assert (
        "Coast Highway (asset)" in card.inner_text() and "passes 10% within 12" in card.inner_text()
    )
    picture, scar, sea = (
        card.locator(css).first.bounding_box() for css in (".map", ".scar", ".water")
    )
    assert picture["x"] < scar["x"] < scar["x"] + scar["width"] < picture["x"] + picture["width"]
    assert sea["y"] > scar["y"] and sea["width"] > picture["width"] / 2
    assert {"°N", "°W"} <= {text[-2:] for text in card.locator("text.degrees").all_text_contents()}
    assert "Los Angeles" in page.text_content(".overview")


def test_the_page_comes_from_its_json_alone_and_agrees_with_the_tables(read, gale):
    content = json.loads((gale / "briefing.json").read_text())
    assert render(content) == (gale / "briefing.html").read_text()
    page, fires = read(gale, java_script_enabled=False), pd.read_csv(gale / "incidents.csv")
    for fire, entry in zip(fires.itertuples(), content["fires"], strict=True):
        cells = page.locator(f"#row-{fire.rank} td").all_inner_texts()
        numbers = fire.area_km2, fire.growth_km2, fire.expected_12h_km2, fire.expected_24h_km2
        assert [cell.split()[0].lstrip("+") for cell in cells[2:6]] == list(
            map(words.figure, numbers)
        )
        assert fire.id in cells[1] and words.span(fire, 72) in cells[6]
        assert entry["high_24h_km2"] == fire.high_24h_km2
    assets = pd.read_csv(gale / "exposure.csv")
    highway = page.locator("#assets tr", has_text="Coast Highway").locator("td").all_inner_texts()
    assert highway[2:] == list(map(words.percent, assets.filter(like="probability_").iloc[1]))
    assert (
        "'=1+1" in assets and f"'{NAME}" in fires.name.tolist() and not page.is_visible("#search")
    )


def test_the_table_is_searched_and_sorted(read, gale):
    page = read(gale)
    page.fill("#search", "topanga")
    assert page.locator("#fires tbody tr:visible").count() == 1 and NAME in page.inner_text(
        "#row-2"
    )
    page.fill("#search", "")
    for direction in (-1, 1):
        page.get_by_role("button", name="Area, km²").click()
        areas = [
            float(text.split()[0])
            for text in page.locator("#fires td:nth-child(3)").all_inner_texts()
        ]
        assert areas == sorted(areas)[::direction]


@pytest.mark.parametrize("as_of", ["2021-11-12T14:00Z", "2021-11-30T14:00Z", None])
def test_old_data_are_no_all_clear(read, coast, gale, tmp_path, monkeypatch, as_of):
    monkeypatch.setenv("WFXR_NOW", "2021-12-02T10:00Z" if as_of else "2021-11-12T14:00Z")
    outcome = wfxr.run_outlook(coast[0], tmp_path, assets=coast[1], as_of=as_of)
    page = read(tmp_path, "phone")
    assert outcome.stale and json.loads((tmp_path / "briefing.json").read_text())["stale"]
    age = "21 days" if as_of == "2021-11-30T14:00Z" else "3 days"
    assert page.inner_text(".lead").startswith(
        f"What is burning now is not known: the data end {age} ago."
    )
    assert "2 fires were going" in page.inner_text(".lead") and "state unknown" in page.inner_text(
        "#row-1"
    )
    for text in (
        page.text_content("body").partition("What the model")[0],
        " ".join(outcome.summary),
    ):
        assert not [words for words in (*ALL_CLEAR, "under an hour ago") if words in text]
    fires, fresh = (pd.read_csv(folder / "incidents.csv")[:2] for folder in (tmp_path, gale))
    assert fires.id.tolist() == fresh.id.tolist() and (fires.expected_24h_km2 > 1).all()
    assert (fires.status == ("unknown" if as_of else "active")).all()


def test_no_fire_reads_differently_on_fresh_data_old_data_and_none(read, coast, tmp_path):
    inland, far = (-118.9, 34.2, -118.85, 34.22), (-110, 40, -109.5, 40.5)
    corners = pd.read_csv(coast[0])[-4:].assign(
        longitude=[-124, -124, -114, -114], latitude=[32, 42] * 2
    )
    corners.to_csv(path := tmp_path / "corners.csv", index=False)
    cases = {
        "No fire is burning, as far as the satellites had seen by 09:30": (
            inland,
            "2021-11-09T14:00",
        ),
        "What is burning now is not known": (inland, "2021-11-13T14:00"),
        "The data do not cover this area": (far, "2021-11-09T14:00"),
    }
    for opening, (box, as_of) in cases.items():
        wfxr.run_outlook(
            path, tmp_path / "out", bbox=box, as_of=as_of, assets=coast[1], overwrite=True
        )
        lead = read(tmp_path / "out").inner_text(".lead")
        assert lead.startswith(opening) and "4 are not assessed, which does not mean safe" in lead


def test_it_says_what_changed_and_names_a_fire_that_has_merged(read, opened, burn, tmp_path):
    before = [
        burn(f"2021-08-0{day} 21:00", range(6), [*range(6), *range(20, 26)]) for day in (3, 4)
    ]
    after = [
        burn("2021-08-05 21:00", range(6), range(6, 20)),
        burn("2021-08-05 21:00", range(60, 66), range(6)),
    ]
    cube = opened(pd.concat(before + after), as_of="2021-08-06 13:00")
    hut = gpd.GeoSeries.from_xy([481_000], [4_590_000 - 375 * 62.5], crs=32610)  # in the new fire
    options = {
        "assets": gpd.GeoDataFrame({"name": ["Hut"]}, geometry=hut),
        "archive": tmp_path / "all.zarr",
    }
    for day in (5, 6):
        wfxr.run_outlook(
            cube, tmp_path / "out", as_of=f"2021-08-0{day}T13:00", overwrite=True, **options
        )
    page, fires = read(tmp_path / "out"), pd.read_csv(tmp_path / "out/incidents.csv")
    new, run, asset = page.locator("#changes li").all_inner_texts()
    assert new.startswith("New:") and run.startswith("Ran 12 km²") and asset.endswith("more: Hut.")
    assert "new and already large" in page.inner_text("#fires")
    rows = page.locator("#look-back tbody tr").all_inner_texts()
    assert len(rows) == 2 and sum("Now part of the fire" in row for row in rows) == 1
    looked_back = json.loads((tmp_path / "out/briefing.json").read_text())["last_outlook"]["fires"]
    assert sum(row["own_km2"] for row in looked_back) == pytest.approx(
        fires.growth_km2.max(), abs=0.02
    )


def test_an_evening_with_geostationary_scans(read, data, tmp_path):
    sources = {"geostationary": data / "goes/west_2026.csv.gz", "ground": data / "ground"}
    path, box = data / "viirs/train/north_america_2026.csv.gz", (-122, 49, -120, 51)
    wfxr.run_outlook(path, tmp_path, bbox=box, as_of="2026-07-22T01:00Z", **sources)
    card = read(tmp_path).locator("#fire-1")
    card.scroll_into_view_if_needed()
    assert "It is burning now" in card.inner_text() and "heat in the last hour" in card.inner_text()
    assert card.locator(".map image").count() == 1 and card.locator(".map .rivers").get_attribute(
        "d"
    )


def test_on_the_us_week_every_fire_can_be_found(read, data, tmp_path):
    path = data / "viirs/test/usa_2020_week.csv.gz"
    wfxr.run_outlook(path, tmp_path, bbox=(-125, 24, -66, 50), as_of="2020-10-01T13:00Z")
    fires = pd.read_csv(tmp_path / "incidents.csv").query("kind == 'fire' and status != 'out'")
    page = read(tmp_path)
    assert (tmp_path / "briefing.html").stat().st_size < 15e6
    assert page.inner_text(".lead").startswith(f"{fires.going.sum()} fires are going")
    assert fires.going.sum() < len(fires) / 5 and page.locator("#fires tbody tr").count() == len(
        fires
    )
    assert page.locator("article .map").count() == (fires.expected_24h_km2 >= 1).sum()
    page.fill("#search", fires.id[39])
    assert page.inner_text("#fires tbody tr:visible td >> nth=0") == "40"
    assert read(tmp_path, "A4").locator("article:visible").count() == 10


def test_ground_that_was_not_seen_is_no_all_clear(make_cube, tmp_path):
    outcome = wfxr.run_outlook(
        make_cube(np.full((3, 40, 40), np.nan)), tmp_path, as_of="2021-08-04"
    )
    assert outcome.stale and outcome.summary[1].startswith("100% of the area has had no look")


def test_a_rerun_on_data_that_have_grown_stale_says_so_in_every_file(coast, tmp_path, monkeypatch):
    outcomes = []
    for now in ("2021-11-09T14:00Z", "2021-11-13T14:00Z", "2021-11-13T15:00Z"):
        monkeypatch.setenv("WFXR_NOW", now)
        outcomes.append(wfxr.run_outlook(coast[0], tmp_path, assets=coast[1]))
        content = json.loads((tmp_path / "briefing.json").read_text())
        mast = pd.read_csv(tmp_path / "exposure.csv").set_index("name").status["Upwind mast"]
        assert content["stale"] == outcomes[-1].stale == (mast == "unknown")
    assert [(o.stale, o.unchanged) for o in outcomes] == [(0, 0), (1, 0), (1, 1)]


def test_growth_from_before_an_old_look_is_not_that_of_the_last_day(read, coast, tmp_path):
    scans = pd.DataFrame({"acq_time": ["1330", "1335", "1340"], "acq_date": "2021-11-12"})
    scans = scans.assign(latitude=34.085, longitude=-118.764, satellite="G18", frp=300)
    scans.to_csv(table := tmp_path / "goes.csv", index=False)
    wfxr.run_outlook(
        coast[0], out := tmp_path / "out", geostationary=table, as_of="2021-11-12T14:00Z"
    )
    (fire,) = pd.read_csv(out / "incidents.csv").query("status == 'active'").itertuples()
    assert (
        fire.growth_km2 > 1
        and read(out).locator(f"#row-{fire.rank} td").all_inner_texts()[3] == "?"
    )


def test_a_time_before_the_data_and_ground_outside_the_box_are_not_known(read, coast, tmp_path):
    wfxr.run_outlook(coast[0], tmp_path, bbox=(-119, 34, -118.5, 34.4), as_of="2021-11-01T14:00Z")
    page = read(tmp_path)
    assert page.inner_text(".lead").startswith("The data do not cover this area and time")
    assert "The data run until" not in page.inner_text("body")
    is_shaded = "(path, [x, y]) => path.isPointInFill(new DOMPoint(x, y))"
    shade = page.locator(".overview .beyond")
    assert [shade.evaluate(is_shaded, at) for at in ([20, 20], [WIDTH / 2, 210])] == [True, False]
