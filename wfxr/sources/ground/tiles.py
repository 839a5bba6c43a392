"""Blue Marble's map tiles, from NASA's GIBS, a mirror or a folder."""

import io
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from PIL import Image

from wfxr.cube.environment.imagery import Key
from wfxr.errors import InputError
from wfxr.io import http
from wfxr.io.cache import cached
from wfxr.io.paths import Source, blame, cache_folder, public_name

CREDIT = "Imagery: Blue Marble, from NASA's Global Imagery Browse Services (GIBS)"
GIBS = "https://gibs.earthdata.nasa.gov"
GIBS_LAYER = (
    "wmts/epsg3857/best/BlueMarble_ShadedRelief_Bathymetry/default/GoogleMapsCompatible_Level8"
)
ZOOM, TILE_PIXELS = 8, 256
CACHE_FOLDER = "tiles-1"  # the cache's folder, with the version of its layout


def read_tiles(source: Source, keys: Iterable[Key]) -> tuple[dict[Key, bytes], list[str]]:
    """The JPEG of each tile that can be had, and notes.

    Args:
        source: `"tiles"` for GIBS or the mirror `WFXR_TILES_URL`, or a folder that holds
            `imagery/8/X/Y.jpeg`. A tile that a mirror or a folder lacks is left out with no note.
        keys: Each tile's x and y at zoom 8.
    """
    wanted = sorted({(int(x), int(y)) for x, y in keys if min(x, y) >= 0 and max(x, y) < 2**ZOOM})
    failures: list[InputError] = []
    with http.Client(silence_s=http.BUCKET_SILENCE_S) as client:
        if source == "tiles":
            mirror = os.environ.get("WFXR_TILES_URL", "").rstrip("/")
            read, source = partial(_from_server, client, mirror), mirror or GIBS
        else:
            read = partial(_from_folder, _zoom_folder(source))
        tiles = {key: tile for key, tile in http.gather(read, wanted, failures).items() if tile}
    if not failures:
        return tiles, []
    cause = blame(source, failures[0])
    return tiles, [f"DEGRADED: no imagery for {len(failures)} of {len(wanted)} tiles. {cause}"]


def _from_server(client: http.Client, mirror: str, key: Key) -> bytes | None:
    x, y = key
    name = f"imagery/{ZOOM}/{x}/{y}.jpeg"
    url = f"{mirror}/{name}" if mirror else f"{GIBS}/{GIBS_LAYER}/{ZOOM}/{y}/{x}.jpeg"
    try:
        return cached(Path(cache_folder(), CACHE_FOLDER, name), partial(client.get, url), _checked)
    except http.MissingError:
        if mirror:
            return None
        raise  # GIBS has every tile


def _zoom_folder(source: Source) -> Path:
    for folder in (Path(source, "imagery", str(ZOOM)), Path(source, str(ZOOM))):
        if next(folder.glob("*/*.jpeg"), None):
            return folder
    found = f"it holds no imagery/{ZOOM}/X/Y.jpeg" if Path(source).is_dir() else "no such folder"
    raise InputError(
        f"{public_name(source)}: {found}. Give a folder of tiles, or 'tiles' to fetch them from "
        "NASA or from the mirror WFXR_TILES_URL."
    )


def _from_folder(folder: Path, key: Key) -> bytes | None:
    path = folder / str(key[0]) / f"{key[1]}.jpeg"
    try:
        return _checked(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, InputError) as error:
        raise InputError(f"{path.relative_to(folder.parent)}: {error}") from None


def _checked(content: bytes) -> bytes:
    try:
        with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
            if image.size == (TILE_PIXELS, TILE_PIXELS):
                image.load()
                return content
    except (OSError, Image.DecompressionBombError):
        pass
    raise InputError(f"a tile is not a whole JPEG of {TILE_PIXELS} by {TILE_PIXELS} pixels.")
