"""What all pictures share."""

import io

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnchoredText
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from pyproj import Geod

from wfxr import palette
from wfxr.cube.space.grid import Grid, place_name
from wfxr.io.staging import LocalPath, staged

BAR_KM = [step * 10.0**power for power in range(-2, 4) for step in (1, 2, 5)]


class Picture(Figure):
    """A figure that a notebook shows once, whether or not it is a cell's last line."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        self.savefig(png := io.BytesIO(), format="png")
        display(Image(png.getvalue()))
        if "inline" in plt.get_backend():
            plt.close(self)


def canvas(width: float, height: float, *, pyplot: bool = False) -> Figure:
    """A figure of so many inches. One for the user belongs to pyplot, so `plt.show()` shows it."""
    if pyplot:
        return plt.figure(figsize=(width, height), layout="constrained", FigureClass=Picture)
    return Picture(figsize=(width, height), layout="constrained")


def panels(count: int, columns: int, *, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """So many blank maps, each of about `size` inches, in rows."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = canvas(size[0] * columns + 0.8, size[1] * rows + 0.5, pyplot=True)
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def panel(axes: Axes, title: str, *, bold: bool = False) -> Axes:
    axes.set(xticks=[], yticks=[], facecolor=palette.GROUND)
    axes.set_title(plain(title), fontsize=10, fontweight="bold" if bold else "normal")
    return axes


def add_scale(axes: Axes, grid: Grid, *, with_centre: bool = True) -> None:
    """Label a map that is drawn in pixels with its centre, and give it a scale bar."""
    if grid.crs is None:
        return
    row, col = grid.height // 2, grid.width // 2
    place = f"centre {place_name(*grid.lonlat(row, col))}"
    centre = AnchoredText(place, "upper left", pad=0.2, prop={"size": 8})
    _, _, metres = Geod(ellps="WGS84").inv(*grid.lonlat(row, col), *grid.lonlat(row, col + 1))
    km = max((n for n in BAR_KM if n * 1000 / metres <= grid.width / 3), default=0.01)
    bar = AnchoredSizeBar(axes.transData, km * 1000 / metres, f"{km:g} km", "lower left", pad=0.2)
    for label in (bar, centre) if with_centre else (bar,):
        label.patch.set(alpha=0.7, linewidth=0)
        axes.add_artist(label)


def plain(name: object) -> str:
    """Keep Matplotlib from reading a user's name as mathematics."""
    return str(name).replace("$", r"\$")


def save(figure: Figure, path: LocalPath, *, overwrite: bool = False) -> None:
    """Write a PNG, and let go of the figure."""
    with staged(path, overwrite=overwrite) as draft:
        figure.savefig(draft, format="png", dpi=110)
    plt.close(figure)
