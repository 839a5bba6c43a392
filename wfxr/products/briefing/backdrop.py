"""What lies under and beside a fire on its map: imagery, water, barriers and the last scans."""

import base64
import io
from typing import Any

import numpy as np
import shapely
import xarray as xr
from PIL import Image

from wfxr.cube.environment.geostationary import LATENCY
from wfxr.cube.environment.imagery import Imagery
from wfxr.cube.environment.shapes import barriers_of
from wfxr.cube.environment.water import OPEN_WATER, water_over
from wfxr.cube.space.box import Box
from wfxr.incidents.tracked import TrackedFires
from wfxr.products.briefing.fire_map import HEIGHT, WIDTH, FireMap

STEP = 4  # units of the picture to a pixel of its imagery
PALE = 0.55  # the share of white in the imagery, so that the fire stands out


def backdrop(drawing: FireMap, cube: xr.Dataset, fires: TrackedFires) -> dict[str, Any]:
    """Further parts for the template."""
    grid, corner = drawing.grid, (drawing.grid.box.left, drawing.grid.box.top)
    points = np.stack(np.meshgrid(np.arange(0, WIDTH, STEP), np.arange(0, HEIGHT, STEP)), axis=-1)
    col, row = np.moveaxis(drawing.pixels_at(points + STEP / 2), -1, 0)
    box = Box.around(np.floor(row), np.floor(col)).pad(2 + int(STEP / drawing.scale))
    wet = np.pad(water_over(grid, box.moved(*corner[::-1])) / OPEN_WATER, 1)
    barriers = shapely.transform(barriers_of(cube, grid), lambda at: at - corner)
    scans = fires.geostationary.since(fires.now - LATENCY - 1).within(box.moved(*corner[::-1]))
    places = np.unique(np.floor(np.column_stack([scans.x, scans.y]) / 2) * 2 + 1 - corner, axis=0)
    imagery = Imagery.of(cube)
    return {
        "image": imagery and _data_url(imagery.at(*grid.lonlat(row - 0.5, col - 0.5))),
        "water": drawing.path(drawing.above(wet, box.pad(1), 0.55)),
        "barrier": drawing.path(drawing.placed(barriers)),
        "scans": shapely.get_coordinates(drawing.placed(shapely.points(places))).round(1),
    }


def _data_url(colours: np.ndarray) -> str:
    brightened = 255 * (np.nan_to_num(colours, nan=255) / 255) ** 0.7
    pale = (255 * PALE + (1 - PALE) * brightened).astype("uint8")
    Image.fromarray(np.moveaxis(pale, 0, -1)).save(content := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
