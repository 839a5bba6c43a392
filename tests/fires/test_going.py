"""Which fires are going and running, and the ids that they had. All the rows are simulated."""

import numpy as np
import pandas as pd
import pytest

from wfxr.fires.power import runs

ISSUED = "2021-08-06 13:00"


def run_of(*spells, is_growing=False):
    """A day of scans that show nothing, but for each (first hour, last hour, MW)."""
    power = pd.DataFrame({0: 0.0}, np.arange(288) / 12)
    for first, last, megawatts in spells:
        power[(power.index >= first) & (power.index < last)] = megawatts
    return runs(power, pd.Series([is_growing])).loc[0]


def test_a_run_begins_once_the_power_is_steady_and_a_lull_does_not_end_it():
    run = run_of((10, 12, 2000), (14, 16, 2000))
    assert run.run_from == run.strong_from == pytest.approx(10 + 8 / 12)  # the ninth scan
    assert run.run_until == pytest.approx(16 + 2 / 12 + 3)  # when nine of the twelve still show it


def test_a_rise_after_a_calm_is_a_new_run():
    assert run_of((4, 6, 2000), (14, 16, 2000)).run_from == pytest.approx(14 + 8 / 12)


@pytest.mark.parametrize(
    ("spell", "is_growing", "is_run"),
    [
        ((10, 10.4, 5000), False, False),  # glint
        ((10, 10.2, 20_000), False, True),
        ((10, 14, 500), False, False),
        ((10, 14, 500), True, True),
    ],
)
def test_what_power_makes_a_run(spell, is_growing, is_run):
    assert pd.notna(run_of(spell, is_growing=is_growing).run_from) == is_run


def test_a_lasting_spot_that_is_expected_to_add_next_to_nothing_is_not_going(opened, burn):
    rows = [burn("2021-08-04 21:00", range(3), [0, 1]), burn("2021-08-05 21:00", range(3), [2, 3])]
    cube = opened(pd.concat(rows), as_of=ISSUED)
    outlook = cube.fire.outlook().compute()
    (fire,), burned = cube.fire.incidents(outlook).itertuples(), outlook.burn_probability
    for km2, is_going in ((0.02, False), (0.3, True)):
        scaled = burned.where(burned == 1, burned * km2 / fire.expected_24h_km2)
        assert cube.fire.incidents(outlook.assign(burn_probability=scaled)).going[0] == is_going


@pytest.mark.parametrize("seed", range(3))
def test_the_earlier_ids_are_those_that_the_fires_had(opened, burn, seed):
    rng, days = np.random.default_rng(seed), ["2021-08-03", "2021-08-04", "2021-08-05"]
    corners = ((day, *corner) for day in days for corner in rng.integers(0, 36, (7, 2)))
    rows = pd.concat(burn(f"{d} 21:00", r + np.arange(3), c + np.arange(3)) for d, r, c in corners)
    each = [opened(rows, as_of=f"{day} 23:00").fire.incidents() for day in days]
    gone = {*each[0].id, *each[1].id} - {*each[2].id}
    assert gone and sorted(" ".join(each[2].earlier_ids).split()) == sorted(gone)
