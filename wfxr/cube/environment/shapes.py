"""What the analyst knows: mapped perimeters; and what they assume: ignitions, and barriers.

A cube carries each as well-known text in degrees, so that they do not depend on its grid.
"""

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import ArrayLike

from wfxr.cube.schema import MARGIN
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.space.projection import outline

PERIMETERS, BARRIERS = "perimeter", "barrier"
# A perimeter's state. An ignition is a perimeter of one pixel, which is assumed to burn.
COLD, UNCONTAINED, ASSUMED = range(3)
IGNITION_DEGREES = 1e-5  # its radius
LONGEST_EDGE = 0.05  # degrees, so that a straight line bends as it should on the grid


def with_perimeters(cube: xr.Dataset, perimeters: pd.DataFrame) -> xr.Dataset:
    """Beside any that it has. Each has a `name`, a `state`, a `geometry` in degrees, the `time`
    from which it is known, and when it `burned`. Either time may be NaT.
    """
    table = perimeters[is_near(cube, perimeters["geometry"].to_numpy())]
    columns = {
        "perimeter_name": table["name"].to_numpy(object),
        "perimeter_time": table["time"].to_numpy("M8[ns]"),
        "perimeter_burned": table["burned"].to_numpy("M8[ns]"),
        "perimeter_state": table["state"].to_numpy("int8"),
        "perimeter_shape": shapely.to_wkt(table["geometry"].to_numpy(), 6),
    }
    return _appended(_with_ages(cube), PERIMETERS, columns)


def as_ignitions(places: ArrayLike, first: int = 1) -> pd.DataFrame:
    """Longitudes and latitudes as perimeters, which are numbered from `first` on."""
    points = shapely.points(np.reshape(places, (-1, 2)))
    names = [f"Ignition {number}" for number in range(first, first + len(points))]
    table = pd.DataFrame({"name": names, "state": ASSUMED, "time": pd.NaT, "burned": pd.NaT})
    return table.assign(geometry=shapely.buffer(points, IGNITION_DEGREES, quad_segs=1))


def count_ignitions(cube: xr.Dataset) -> int:
    return int(np.sum(np.asarray(cube.coords.get("perimeter_state", COLD)) == ASSUMED))


def with_barriers(cube: xr.Dataset, shapes: np.ndarray) -> xr.Dataset:
    """Beside any that it has. They are lines and polygons in degrees."""
    texts = shapely.to_wkt(shapes[is_near(cube, shapes)], 6)
    return _appended(cube, BARRIERS, {"barrier_shape": texts})


def perimeters_of(cube: xr.Dataset) -> pd.DataFrame:
    """The cube's perimeters, as `with_perimeters` takes them."""
    if "perimeter_shape" not in cube.variables:
        return as_ignitions([])
    cube, keys = _with_ages(cube), ("name", "state", "time", "burned")
    columns = {key: cube[f"perimeter_{key}"].values for key in keys}
    return pd.DataFrame(columns | {"geometry": _parsed(cube["perimeter_shape"])})


def barriers_of(cube: xr.Dataset, grid: Grid) -> np.ndarray:
    """The cube's barriers, in pixels from the CRS's origin."""
    return placed(_parsed(cube["barrier_shape"]), grid) if BARRIERS in cube.dims else np.array([])


def mended(shapes: np.ndarray) -> np.ndarray:
    """Valid shapes. Parts that overlap are joined, and one with no area becomes a line or point."""
    shapes, is_broken = shapes.copy(), ~shapely.is_valid(shapes)
    shapes[is_broken] = shapely.make_valid(shapes[is_broken], method="structure")
    for number in np.flatnonzero(shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT):
        # GEOS's `segmentize` ends the process at a part that is empty.
        if shapely.is_empty(shapely.get_parts(shapes[number])).any():
            shapes[number] = shapely.union_all(shapes[number])
    return shapes


def placed(shapes: ArrayLike, grid: Grid) -> np.ndarray:
    """Shapes in degrees, in pixels from the CRS's origin."""
    project = transformer(LONLAT, grid.require_crs()).transform
    bent = shapely.segmentize(mended(np.asarray(shapes, object)), LONGEST_EDGE)
    return shapely.transform(bent, lambda at: np.transpose(grid.to_lattice(*project(*at.T))[::-1]))


def touched(shapes: np.ndarray, box: Box) -> np.ndarray:
    """Each shape's number, row and column for the pixels of a box that it lies in or crosses."""
    shapes = _clipped(shapes, box.pad(1))
    points, number = shapely.get_coordinates(shapely.segmentize(shapes, 0.1), return_index=True)
    found = [np.array([number, *np.floor(points.T[::-1])], int)]
    for wide in np.flatnonzero(shapely.area(shapes) > 1):  # it may hold whole pixels too
        row, col = _centres_within(shapes[wide])
        found.append(np.array([np.full(len(row), wide), row, col]))
    pixels = np.concatenate(found, axis=1)
    return pixels[:, box.holds(*pixels[1:])]


def covered(shapes: np.ndarray, box: Box) -> np.ndarray:
    """The same for the pixels whose centres each polygon holds, or else the one that it lies in."""
    parts, number = shapely.get_parts(_clipped(shapes, box), return_index=True)
    found = [np.zeros((3, 0), int)]
    has_area = shapely.area(parts) > 0
    for part, own in zip(parts[has_area], number[has_area], strict=True):
        row, col = _centres_within(part)
        if not len(row):
            col, row = np.floor(shapely.get_coordinates(part.point_on_surface())).astype(int).T
        found.append(np.array([np.full(len(row), own), row, col]))
    return np.concatenate(found, axis=1)


def _clipped(shapes: np.ndarray, box: Box) -> np.ndarray:
    """The shapes within a box. GEOS's quicker `clip_by_rect` fails on slivers."""
    shapes, (left, top, right, bottom) = mended(shapes), shapely.bounds(shapes).T
    is_cut = ~(box.holds(top, left) & box.holds(bottom, right))
    frame = shapely.box(box.left, box.top, box.right, box.bottom)
    shapes[is_cut] = shapely.intersection(shapes[is_cut], frame)
    return shapes


def _centres_within(shape: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pixels whose centres a polygon holds."""
    left, top, right, bottom = np.floor(shape.bounds).astype(int)
    rows, cols = np.ogrid[top : bottom + 1, left : right + 1]
    row, col = np.nonzero(shapely.contains_xy(shape, cols + 0.5, rows + 0.5))
    shapely.destroy_prepared(shape)  # its index is several times its own size
    return row + top, col + left


def is_near(cube: xr.Dataset, shapes: np.ndarray) -> np.ndarray:
    grid = Grid.of(cube)
    return shapely.intersects(outline(grid.over(grid.box.pad(MARGIN)).lonlat_bounds), shapes)


def _with_ages(cube: xr.Dataset) -> xr.Dataset:
    """A perimeter that is stored with one time burned then, and is not known to burn still."""
    if PERIMETERS not in cube.dims or "perimeter_burned" in cube.variables:
        return cube
    state = PERIMETERS, np.full(cube.sizes[PERIMETERS], COLD, "int8")
    return cube.assign_coords(
        perimeter_burned=cube["perimeter_time"].variable, perimeter_state=state
    )


def _appended(cube: xr.Dataset, dim: str, columns: dict[str, np.ndarray]) -> xr.Dataset:
    if dim in cube.dims:
        columns = {key: np.append(cube[key].values, values) for key, values in columns.items()}
    coords = {key: (dim, values) for key, values in columns.items() if len(values)}
    return cube.drop_dims(dim, errors="ignore").assign_coords(coords)


def _parsed(texts: xr.DataArray) -> np.ndarray:
    return shapely.from_wkt(texts.values.astype(object))
