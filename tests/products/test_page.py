"""What a reader of the briefing sees, in a browser."""

import json
import re
import shutil
from itertools import product
from unicodedata import normalize

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from playwright.sync_api import sync_playwright
from pyproj import Geod

import wfxr
from wfxr.briefing import content as briefing_content
from wfxr.briefing import words
from wfxr.briefing.page import render
from wfxr.briefing.svg import WIDTH
from wfxr.fires.towns import towns

NAME = '=1+1</script><img src=x onerror="alert(1)">'
GALE = {"as_of": "2021-11-09T14:00Z", "wind": (20, 40)}
SIZES = {"desktop": (1280, 900), "phone": (360, 640), "A4": (718, 1040)}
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
    worst, scene = page.locator(".lead").all_inner_texts()
    assert worst.startswith("The worst fire is at Agoura") and "It has reached Agoura" in worst
    assert re.search(r"Malibu, CA \(\d+% within 12 hours", worst)
    assert scene.startswith("2 fires are going. Also seen:")
    assert "1 has been reached by fire" in scene and "1 is not assessed" in scene
    assert "WHAT-IF" in page.inner_text("h1") and "COLD START" in page.inner_text(".alert")
    first = page.text_content("#assets tbody tr >> nth=0")
    assert NAME in first and "reached: 100%" in first and not page.locator("img").count()
    assert page.locator("td:visible", has_text="Malibu, CA").count() == 1

    card = page.locator("#fire-1")
    card.scroll_into_view_if_needed()
    assert card.locator("h4").all_text_contents() == ["Now", "Ahead", "In reach", "Fire weather"]
    assert re.search(r"Coast Highway \(asset\)\s+\d+%", card.inner_text())
    labelled = card.locator("text.reached").all_text_contents()
    assert {"Agoura", f"{NAME[:27]}…"} <= set(labelled)
    assert "Agoura" in page.text_content(".overview text.reached")
    picture, scar, sea = (
        card.locator(css).first.bounding_box() for css in (".map", ".scar", ".water")
    )
    assert picture["x"] < scar["x"] < scar["x"] + scar["width"] < picture["x"] + picture["width"]
    assert sea["y"] > scar["y"] and sea["width"] > picture["width"] / 2
    assert {"°N", "°W"} <= {text[-2:] for text in card.locator("text.degrees").all_text_contents()}
    assert "Bakersfield" in page.text_content(".overview")


def test_the_page_comes_from_its_json_alone_and_agrees_with_the_tables(read, gale):
    content = json.loads((gale / "briefing.json").read_text())
    assert render(content) == (gale / "briefing.html").read_text()
    page, fires = read(gale, java_script_enabled=False), pd.read_csv(gale / "incidents.csv")
    assert not page.is_visible("#row-3")  # the field is folded away, and unfolds without a script
    page.check("#unfold")
    page.get_by_text("Your 4 assets, most at risk first").click()
    for fire, entry in zip(fires.itertuples(), content["fires"], strict=True):
        cells = page.locator(f"#row-{fire.rank} td").all_inner_texts()
        numbers = fire.area_km2, fire.growth_km2, fire.expected_12h_km2, fire.expected_24h_km2
        assert [cell.split()[0].lstrip("+") for cell in cells[2:6]] == list(
            map(words.figure, numbers)
        )
        assert fire.id in cells[1] and words.span(fire, 72) in (
            cells[6].partition("\n")[2] or "0 to 0"
        )
        assert entry["high_24h_km2"] == fire.high_24h_km2
    assets = pd.read_csv(gale / "exposure.csv")
    highway = page.locator("#assets tr", has_text="Coast Highway").locator("td").all_inner_texts()
    assert highway[2:] == list(map(words.percent, assets.filter(like="probability_").iloc[1]))
    assert (
        "'=1+1" in assets and f"'{NAME}" in fires.name.tolist() and not page.is_visible("#search")
    )


def test_the_table_is_searched_and_sorted(read, gale):
    page = read(gale)
    page.fill("#search", "<IMG src")
    assert page.locator("#fires tbody tr:visible").count() == 1 and NAME in page.inner_text(
        "#row-2"
    )
    page.fill("#search", "")
    page.check("#unfold")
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
        "No fire is burning, as far as the satellites had seen by 01:30 PST": (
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


def test_the_look_back_names_a_fire_that_has_merged(read, opened, burn, tmp_path):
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
    assert "new and already large" in page.inner_text("#fires")
    rows = page.locator("#look-back tbody tr").all_inner_texts()
    assert len(rows) == 2 and sum("Now part of the fire" in row for row in rows) == 1
    looked_back = json.loads((tmp_path / "out/briefing.json").read_text())["last_outlook"]["fires"]
    assert sum(row["own_km2"] for row in looked_back) == pytest.approx(
        fires.growth_km2.max(), abs=0.02
    )


def test_a_phones_first_screen_and_the_first_two_sheets_hold_what_matters(read, gale, tmp_path):
    """On a bad day: with many events and alerts, and many places in the worst fire's reach."""
    content = json.loads((gale / "briefing.json").read_text())
    fire = content["fires"][0]
    event = {"kind": "run", "fire": fire["id"], "text": f"{NAME} is making a run. " * 3}
    content["events"], content["changes"] = [event] * 50, {"since": "13:50 on 09 Nov 2021 UTC"}
    content["alerts"] += ["DEGRADED: a source was down, and this says at some length why. " * 2] * 3
    fire["card"]["in_reach"] *= 20
    (tmp_path / "briefing.html").write_text(render(content), "utf-8")

    page = read(tmp_path, "phone")
    for css, text in {
        "#ages": "4 hours old",
        ".worst h2": "Agoura",
        ".worst p": "it added",
    }.items():
        box = (part := page.locator(css).first).bounding_box()
        assert text in part.inner_text() and box["y"] + box["height"] < SIZES["phone"][1]
    assert "DEGRADED" in page.inner_text("#ages") and "06:00 PST" in page.inner_text("#top")
    assert page.inner_text("#changes h2") == "What changed since 05:50 PST on Tue 09 Nov 2021"
    assert page.locator("#changes li").count() == 50 and NAME in page.inner_text("#changes li")
    assert not re.search(words.CLOCK_PATTERN, page.text_content("body"))
    assert "09:30 on 09 Nov 2021 UTC" in content["sources"]["VIIRS"]
    parts = [page.locator(css).bounding_box()["y"] for css in ("#changes", ".overview", "#fire-1")]
    assert parts == sorted(parts)

    # A PDF names the target of each link that lies on one of its sheets.
    sheets = [read(tmp_path, "A4").pdf(format="A4", page_ranges=pages) for pages in ("1", "1-2")]
    assert [b"/fire-1 [" in sheet for sheet in sheets] == [False, True]


@pytest.fixture(scope="module")
def countryside(tmp_path_factory):
    """Simulated: a large fire far from any town, a smaller one at Évora, and 60 specks."""
    folder, rows = tmp_path_factory.mktemp("countryside"), []
    for day, (lon, lat, side) in product((1, 2), [(-7.2, 37.85, 12), (-7.935, 38.56, 7)]):
        east, north = np.mgrid[: side * day // 2, :side].reshape(2, -1)
        places = {"longitude": lon + east * 0.0043, "latitude": lat + north * 0.0034}
        rows.append(pd.DataFrame(places).assign(acq_date=f"2021-08-0{day}"))
    specks = {
        "longitude": -8.6 + 0.1 * (np.arange(60) % 10),
        "latitude": 39 + np.arange(60) // 10 / 10,
    }
    rows.append(pd.DataFrame(specks).assign(acq_date="2021-08-02"))
    pd.concat(rows).assign(acq_time="1330", frp=40).to_csv(folder / "fires.csv", index=False)
    wfxr.run_outlook(folder / "fires.csv", folder / "out", as_of="2021-08-02T17:00Z")
    return folder / "out"


def test_a_fire_at_a_town_is_worse_than_a_larger_one_far_from_any(read, countryside):
    page = read(countryside)
    assert "Évora" in page.inner_text(".worst h2")
    assert [card.get_attribute("id") for card in page.locator("article").all()] == [
        "fire-2",
        "fire-1",
    ]


def test_a_town_within_ten_km_finds_a_fire_without_its_accents(read, countryside):
    page, fires = read(countryside), pd.read_csv(countryside / "incidents.csv")
    known = towns().query("country == 'PT' and 39 < lat < 39.5 and -8.6 < lon < -7.7")
    known = known[~known.name.map(str.isascii)][:8]
    page.fill("#search", "evora")
    assert page.locator("#fires tbody tr:visible").count() == 1 and page.is_visible("#row-2")
    by_another_name = 0
    for town in known.itertuples():
        places = np.broadcast_arrays(town.lon, town.lat, fires.longitude, fires.latitude)
        km = Geod(ellps="WGS84").inv(*places)[2] / 1000
        page.fill("#search", normalize("NFD", town.name).encode("ascii", "ignore").decode())
        found = np.array([page.is_visible(f"#row-{rank}") for rank in fires["rank"][km < 9.5]])
        assert found.all() and not page.is_visible("#row-1")
        by_another_name += page.locator("td[data-near]").count()
    assert by_another_name > 0


def test_a_link_shows_its_row_and_a_search_prints_all_that_it_found(read, countryside):
    page = read(countryside)
    assert page.locator("#fires tbody tr:visible").count() == 2
    page.check("#unfold")
    page.evaluate("location.hash = 'row-30'")
    header, row = (page.locator(css).first.bounding_box() for css in ("#fires th", "#row-30"))
    assert header["y"] + header["height"] <= row["y"] < SIZES["desktop"][1] - row["height"]
    page.uncheck("#unfold")
    assert page.is_visible("#row-30") and not page.is_visible("#row-31")
    page.fill("#search", "202108")
    page.emulate_media(media="print")
    assert page.locator("#fires tbody tr:visible").count() == 62


def test_a_great_many_assets_cost_no_card_and_hide_no_town(coast, tmp_path, monkeypatch):
    monkeypatch.setattr(briefing_content, "MOST_CARD_BYTES", 100_000)
    monkeypatch.setattr(briefing_content, "MOST_ASSETS", 100)
    places = np.random.default_rng(0).uniform((-118.8, 34.05), (-118.7, 34.15), (2000, 2))
    names = [f"{n // 2} Kanan Road" for n in range(len(places))]
    homes = gpd.GeoDataFrame({"name": names}, geometry=shapely.points(places), crs=4326)
    wfxr.run_outlook(coast[0], tmp_path, assets=homes, **GALE)
    content = json.loads((tmp_path / "briefing.json").read_text())
    card, exposed = content["fires"][0]["card"], pd.read_csv(tmp_path / "exposure.csv")
    assert len(content["cards"]) == 2 and "Malibu" in content["lead"]["worst"][-1]
    listed = [place["name"] for place in card["in_reach"] if place["kind"] == "asset"]
    own = exposed[(exposed.fire == content["fires"][0]["id"]) & (exposed.probability_72h >= 0.05)]
    assert len(listed) == len(set(listed)) <= 100
    assert len(listed) + card["further_reached"] + card["further_ahead"] == own.name.nunique()


@pytest.mark.parametrize(("power", "which"), [(6000, "worst fire"), (40, "fire to watch")])
def test_heat_that_only_scans_have_seen_leads(coast, tmp_path, power, which):
    scans = pd.DataFrame({"acq_time": ["1335", "1340", "1345"], "acq_date": "2021-11-09"})
    scans = scans.assign(latitude=34.42, longitude=-118.9, satellite="G18", frp=power)
    scans.to_csv(table := tmp_path / "goes.csv", index=False)
    options = {"bbox": (-119, 34.35, -118.8, 34.5), "as_of": GALE["as_of"], "geostationary": table}
    wfxr.run_outlook(coast[0], tmp_path / "out", **options)
    content = json.loads((tmp_path / "out/briefing.json").read_text())
    first, doing = content["headline"][:2]
    assert first.startswith(f"The {which} is") and "Fillmore" in first and " MW " in doing
    assert "No fire" not in str(content["headline"]) and content["fires"][0]["card"]


def test_a_card_gives_its_latest_mapped_perimeters_own_size_and_day(coast, tmp_path):
    centre = gpd.GeoSeries.from_xy([-118.73], [34.13], crs=4326).to_crs(32611)[0]
    shapes = [centre.buffer(metres, cap_style="square") for metres in (500, 1000, 2000)]
    columns = {"name": "Kanan", "date": ["2021-11-07", "2021-11-08", "2021-11-10"]}
    mapped = gpd.GeoDataFrame(columns, geometry=shapes, crs=32611)
    wfxr.run_outlook(coast[0], tmp_path, perimeters=mapped, as_of=GALE["as_of"])
    page = (tmp_path / "briefing.html").read_text().replace(words.SPACE, " ")
    assert re.search(r"Kanan was mapped as 4 km² \(98\d acres\) on 08 Nov 2021\.", page)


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
    assert page.inner_text(".scene").startswith(f"{fires.going.sum()} fires are going")
    assert fires.going.sum() < len(fires) / 5 and page.locator("#fires tbody tr").count() == len(
        fires
    )
    assert (
        page.locator("article .map").count() == (fires.going | (fires.expected_24h_km2 >= 1)).sum()
    )
    page.fill("#search", "Calistoga")
    assert "Saint Helena" in page.inner_text("#fires tbody tr:visible >> nth=0")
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
