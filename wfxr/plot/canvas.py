"""What all pictures share."""

import io

from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows once, and that pyplot does not hold on to."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def canvas(width: float, height: float) -> Figure:
    return Picture(figsize=(width, height), layout="constrained")


def plain(name: object) -> str:
    """Keep Matplotlib from reading a user's name as mathematics."""
    return str(name).replace("$", r"\$")
