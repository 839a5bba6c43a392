import matplotlib.pyplot as plt
import numpy as np
from PIL import Image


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


def test_what_then_burned_stays_in_the_picture(make_cube):
    fire = np.zeros((2, 300, 300))
    fire[0, 100:105, 100:105] = fire[1, 100:105, 100:190] = 1
    cube = make_cube(fire)
    figure = cube.isel(time=[0]).fire.forecast().fire.plot(truth=cube)
    assert len(figure.axes[0].collections[0].get_offsets()) == 450
    plt.close(figure)


def test_every_covariate_is_drawn_even_an_empty_one(simulated):
    figure = simulated.assign(ndvi=simulated.ndvi * np.nan).fire.plot_covariates("2021-08-03")
    titles = [axes.get_title() for axes in figure.axes if axes.images]
    assert len(titles) == 23 and "wind direction" in titles and "08-03" in figure.get_suptitle()
    plt.close(figure)


def test_detection_times_show_the_first_day_and_the_last_hour(make_cube):
    cube = make_cube([[[1, 0, 0]] * 2, [[1, 1, 0]] * 2])
    cube["detection_time"] = (cube.active_fire * [[[9]], [[21]]]).where(cube.active_fire == 1)
    figure = cube.fire.plot_detection_times()
    first, hour = (axes.images[0].get_array()[0].tolist() for axes in figure.axes[:2])
    assert first == [0, 1, None] and hour == [21, 21, None]
    plt.close(figure)


def test_an_animation_has_a_frame_a_day(simulated, tmp_path):
    animation = simulated.fire.forecast(days=2).fire.animate(simulated, days=3)
    animation.save(tmp_path / "fire.gif", writer="pillow")
    assert Image.open(tmp_path / "fire.gif").n_frames == 5
