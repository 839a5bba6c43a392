import numpy as np
import pytest

from wfxr.synthesis import metrics
from wfxr.synthesis.colour import Colours, Palette

GREY = np.array([[10, 20], [30, 100]], "uint8")
IMAGE = np.stack([GREY - 5, GREY, GREY + 5])
MASK = np.array([[True, False], [True, False]])  # its greys are 10 and 30


def test_the_metrics_on_a_case_worked_by_hand():
    real = IMAGE + np.array([3, 4, 0], "uint8")[:, None, None]
    palette = Palette(Colours(np.array([15, 30, 31]), np.array([1, 5, 2.5])), None)
    assert metrics.burn_iou(IMAGE, MASK) == pytest.approx(1 / 3)  # the darkest are 10 and 20
    assert metrics.colour_distance(IMAGE, real, MASK) == 5
    assert metrics.darkness_contrast(IMAGE, MASK) == 60 - 20
    assert metrics.spectral_plausibility(IMAGE, MASK, palette) == pytest.approx(
        2 / 3
    )  # z: 0, 2, 2.4
    assert metrics.scar_mae(IMAGE, real, MASK) == pytest.approx(7 / 3)


def test_colour_matching_gives_each_region_its_own_statistics():
    burned, intact = (Colours(np.full(3, mean), np.full(3, 4)) for mean in (50, 200))
    assert Palette(burned, intact).match(IMAGE, MASK)[1].tolist() == [[46, 196], [54, 204]]
