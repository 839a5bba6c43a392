import numpy as np
import xarray as xr

import wfxr
from wfxr.cube.simulation import _spread


def test_a_seed_gives_one_fire_which_says_that_it_is_simulated():
    fire = wfxr.simulate(3, days=4, size=40)
    xr.testing.assert_identical(fire, wfxr.simulate(3, days=4, size=40))
    assert not fire.active_fire.equals(wfxr.simulate(4, days=4, size=40).active_fire)
    assert "simulated" in fire.attrs and "simulated" in fire.fire.forecast().attrs
    assert all({"units", "long_name"} <= set(variable.attrs) for variable in fire.values())


def drift(fuel=1.0, elevation=0.0, wind_speed=0.0):
    """How far south and east of the ignition the burned ground lies, under a west wind."""
    fuel, elevation = (np.broadcast_to(layer, (64, 64)) for layer in (fuel, elevation))
    ignited = _spread(
        fuel, elevation, np.full(5, 270), np.full(5, wind_speed), np.random.default_rng(0)
    )
    return np.argwhere(np.isfinite(ignited)).mean(axis=0) - np.argwhere(ignited == 0).mean(axis=0)


def test_fire_runs_with_the_wind_and_uphill():
    south, east = drift(wind_speed=5)
    assert east > 5 and abs(south) < east / 2
    south, east = drift(elevation=np.arange(64)[:, None] * 150.0)
    assert south > 3 and abs(east) < south / 2
