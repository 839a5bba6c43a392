import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright
from pyproj import Geod, Transformer

import wfxr
from wfxr import palette

# Where a point of Web Mercator is on the screen.
ON_SCREEN = """([x, y]) => {
    const view = Object.values(Bokeh.index)[0].child_views[1], at = view.el.getBoundingClientRect()
    return [at.x + view.frame.x_scale.compute(x), at.y + view.frame.y_scale.compute(y)]
}"""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 900, "height": 600})
        page.route("http*://**", lambda request: request.abort())
        yield page
        browser.close()


def test_the_map_draws_the_forecast_at_its_place_without_a_network(page, make_cube, tmp_path):
    probability = np.zeros((1, 40, 40))
    probability[0, 4:16, 22:38] = 0.375
    result = make_cube(probability).rename(active_fire="fire_probability")
    result.attrs["source"] = "</script><script>window.ran = 1</script>"
    (web_map := result.fire.explore()).save(path := tmp_path / "map.html")
    errors = []
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    page.get_by_text("OpenTopoMap").wait_for()
    project = Transformer.from_crs(32610, 3857, always_xy=True).transform
    inside, outside = (
        page.evaluate(ON_SCREEN, project(result.x[col].item(), result.y[row].item()))
        for row, col in ((6, 25), (33, 25))
    )
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    for place, colour in ((inside, palette.PROBABILITY[0.25]), (outside, palette.GROUND)):
        found = picture.getpixel(tuple(map(int, place)))
        assert found == pytest.approx(ImageColor.getrgb(colour), abs=40)
    page.mouse.move(*inside)
    page.get_by_text("37%").wait_for()
    assert not errors and page.evaluate("window.ran") is None

    page.set_content(web_map._repr_html_())
    page.frame_locator("iframe").get_by_text("OpenTopoMap").wait_for()


def test_on_a_phone_it_has_room_a_scar_a_true_scale_and_named_rings(page, firms_csv, tmp_path):
    cube = wfxr.open_firms(firms_csv)
    result = cube.fire.forecast()
    result.fire.explore(cube, basemap=None).save(path := tmp_path / "map.html")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(path.as_uri())
    page.get_by_text("burned", exact=True).wait_for()
    view = "Object.values(Bokeh.index)[0].child_views[1]"
    width, height = page.evaluate(f"[{view}.frame.bbox.width, {view}.frame.bbox.height]")
    assert width > 290 and height > 400 and "width=device-width" in path.read_text()
    page.wait_for_function(f"{view}.model.center.some(label => label.text?.endsWith('km'))")
    text = page.evaluate(f"{view}.model.center.find(label => label.text).text")
    length = page.evaluate(f"{view}.model.center.find(line => line.x_end).x_end.value - 12")
    (fire,) = result.fire.rank().itertuples()
    east = Geod(ellps="WGS84").fwd(fire.longitude, fire.latitude, 90, 1000 * float(text[:-3]))[:2]
    project = Transformer.from_crs(4326, 3857, always_xy=True).transform
    start, end = (
        page.evaluate(ON_SCREEN, project(*at)) for at in ((fire.longitude, fire.latitude), east)
    )
    assert length == pytest.approx(end[0] - start[0], rel=0.02)
    page.mouse.move(*start)
    page.get_by_text("no. 1").wait_for()
    assert not page.get_by_text("@kind").count()


def test_the_map_of_a_forecast_is_headed_by_its_caution(simulated):
    page = simulated.fire.forecast().fire.explore(simulated, basemap=None).html
    assert "SIMULATED. A research forecast, not a basis for evacuation." in page
