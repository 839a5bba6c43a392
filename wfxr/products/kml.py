"""KML and KMZ, for phones and Google Earth.

GDAL's own writer puts each layer of a KMZ in a file of its own behind a link, which not every
viewer follows. This one writes a single document, with shared styles.
"""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import jinja2
import shapely
import xarray as xr
from PIL import Image

from wfxr import palette
from wfxr.cube.results import WHAT_IF, issue_time_of, require_kind
from wfxr.io.antimeridian import wrapped

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Placemark(NamedTuple):
    """A shape with its label. Its name and text are shown as text, whatever they hold."""

    name: str
    text: list[str]  # the lines of its balloon
    colour: str  # as #rrggbb. Polygons are outlined, and filled only in that of burned ground.
    shape: shapely.Geometry  # in degrees
    data: dict[str, Any]  # for programs


Folders = dict[str, list[Placemark]]


def write_kml(
    path: Path, result: xr.Dataset, folders: Folders, text: list[str], *, is_stale: bool = False
) -> None:
    """Write a `.kml` or a `.kmz` of a result. Only a KMZ holds the icon for points.

    The document is named for the result, with any warning first, and described by the `text`.
    """
    warnings = "SIMULATED " * ("simulated" in result.attrs) + "STALE " * is_stale
    warnings += "WHAT-IF " * (WHAT_IF in result.coords)
    title = f"Fire {require_kind(result).name} from {issue_time_of(result):%Y-%m-%d %H:%M} UTC"
    loader = jinja2.PackageLoader("wfxr.products", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"parts": _parts, "coordinates": _coordinates}
    colours = sorted({mark.colour for marks in folders.values() for mark in marks})
    content = environment.get_template("document.kml").render(
        title=warnings + title, text=text, folders=folders, colours=colours, filled=palette.BURNED
    )
    document = NOT_IN_XML.sub(" ", content).encode()
    if path.suffix.lower() == ".kml":
        path.write_bytes(document)
        return
    Image.new("RGB", (16, 16), "white").save(icon := io.BytesIO(), "PNG")  # a style tints it
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", document)
        archive.writestr("mark.png", icon.getvalue())


def contour_mark(shape: shapely.Geometry, fields: dict[str, Any]) -> Placemark:
    """The placemark of a contour, from its `probability` and its `day` or `hours`."""
    level, day = fields["probability"], fields.get("day")
    when, event = (f"on {day}", "burns") if day else (f"within {fields['hours']} h", "has burned")
    colour = palette.PROBABILITY[max((p for p in palette.PROBABILITY if p <= level), default=0.02)]
    text = f"Each pixel inside {event} {when} with at least this probability."
    return Placemark(f"{100 * level:g}% {when}", [text], colour, shape, fields)


def _parts(shape: shapely.Geometry) -> list[shapely.Geometry]:
    """A shape's points, lines and polygons, cut at the 180th meridian, and wound as KML asks."""
    parts = shapely.get_parts(shapely.get_parts(shape))  # a collection may hold multi-parts
    west, _, east, _ = shapely.bounds(parts).T
    is_across = (east > 180) | (east - west > 180)
    parts[is_across] = [wrapped(part, middle=180) for part in parts[is_across]]
    return list(shapely.orient_polygons(shapely.get_parts(parts[~shapely.is_empty(parts)])))


def _coordinates(part: shapely.Geometry) -> str:
    """To about a metre."""
    points = shapely.get_coordinates(part)
    return " ".join(["%.5f,%.5f"] * len(points)) % tuple(points.ravel().tolist())
