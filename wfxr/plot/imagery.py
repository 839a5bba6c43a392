"""True-colour images and their masks."""

import numpy as np
from matplotlib.axes import Axes

from wfxr.plot.canvas import plain

GAMMA = 0.7  # forest and scars are both dark


def show_image(axes: Axes, image: np.ndarray, title: str) -> None:
    step = -(-max(image.shape) // 1500)
    image = image[..., ::step, ::step]
    if image.ndim == 2:
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
    else:
        axes.imshow((np.moveaxis(image, 0, -1) / 255) ** GAMMA)
    axes.set(xticks=[], yticks=[])
    axes.set_title(plain(title), fontsize=9)
