import matplotlib.pyplot as plt
import numpy as np


def test_a_forecast_is_drawn_after_its_history_and_labelled_simulated(simulated):
    history = (
        simulated.isel(time=slice(-1)).fire.corrupt(0.4, kind="cloud", seed=0).fire.reconstruct()
    )
    figure = history.fire.forecast().fire.plot(history, truth=simulated, days=2)
    assert [axes.get_title() for axes in figure.axes[:3]] == [
        "2021-08-06",
        "2021-08-07",
        "Forecast for 2021-08-08",
    ]
    assert figure.get_suptitle() == "Simulated fire" and len(
        figure.axes[2].collections[0].get_offsets()
    )
    plt.close(figure)


def test_on_a_wide_scene_the_largest_fire_is_shown(make_cube):
    fire = np.zeros((1, 900, 900))
    fire[0, 50::100, 50::100] = fire[0, 690:710, 190:210] = 1
    figure = make_cube(fire).fire.plot()
    shown = figure.axes[0].images[0].get_array()
    assert shown.sum() == 400 and len(shown) < 100
    plt.close(figure)
