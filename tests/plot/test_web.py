import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright
from pyproj import Transformer

from wfxr import palette

# Where a point of Web Mercator is on the screen.
ON_SCREEN = """([x, y]) => {
    const view = Object.values(Bokeh.index)[0]
    return [view.frame.x_scale.compute(x), view.frame.y_scale.compute(y)]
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
