import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score

import wfxr
from wfxr.errors import NotYetError

PIXEL = 0.375**2


@pytest.fixture(scope="module")
def cube(make_cube):
    """One fire runs 12 pixels east on the third afternoon, one goes out, and one starts."""
    fire = np.zeros((3, 130, 130))
    fire[:2, 20:24, 20:24] = fire[1, 100, 20] = 1
    fire[2, 21, 24:36] = fire[2, 100, 120] = 1
    cube = make_cube(fire)
    return cube.assign(detection_time=xr.where(cube.active_fire == 1, 21.0, np.nan))


@pytest.fixture(scope="module")
def outlook(cube):
    """With 20% on the four pixels east of the first fire, and next to nothing elsewhere."""
    outlook = cube.fire.outlook(as_of="2021-08-03T13:00").sel(x=cube.x, y=cube.y)
    outlook.burn_probability[:] = 0
    outlook.burn_probability[:, 21, 24:28] = 0.2
    return outlook


def test_each_fire_has_its_growth_its_overrun_and_a_verdict(cube, outlook):
    scores = outlook.fire.verify(cube)
    assert scores.index.unique("hours").tolist() == [12] and "24 hours" in scores.attrs["notes"][0]
    scene, running, speck = scores.itertuples()
    assert (running.expected_km2, running.detected_km2) == pytest.approx((0.8 * PIXEL, 12 * PIXEL))
    assert (running.caught, running.overrun_km) == pytest.approx((1 / 3, 8 * 0.375))
    assert running.verdict == "grew more than expected, and ran 3.0 km past the 10% contour"
    assert speck.verdict == "did not grow" and scene.new_fires_km2 == pytest.approx(PIXEL)
    new = cube.active_fire[:2].max("time").values == 0
    truth, guess = cube.active_fire.values[2][new], outlook.burn_probability.values[0][new]
    assert scene.ap == pytest.approx(average_precision_score(truth, guess), abs=1e-3)


def test_a_horizon_waits_for_its_overpass_and_unseen_ground_is_not_scored(cube, outlook):
    with pytest.raises(NotYetError, match="detections end at 2021-08-03 00:00"):
        outlook.fire.verify(cube.isel(time=slice(2)))
    clouded = cube.fire.hide((cube.time == cube.time[2]) & (cube.y > cube.y[60]))
    with pytest.raises(wfxr.WfxrError, match="nothing was seen"):
        outlook.fire.verify(clouded)
