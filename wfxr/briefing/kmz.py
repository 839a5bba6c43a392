"""`outlook.kmz`: what a briefing's maps show, named and styled for a phone."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame

from wfxr import palette
from wfxr.briefing import headline, words
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.content import ALERTS, Briefing
from wfxr.briefing.exposure import LIKELY, REACHED, UNKNOWN
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.space.grid import LONLAT
from wfxr.products.kml import Placemark, contour_mark, write_kml

MOST_MARKS = 1000  # of fires, and of assets, which keeps the file within what a phone draws
GROWING_KM2 = 0.15  # a pixel, expected within 72 hours, from which a fire's contours are drawn
CONTOUR_DEGREES = 0.2  # from a fire, within which a contour is taken to be its own
DETAIL_DEGREES = 1e-4  # about 10 m, to which assets' shapes are simplified
# Colours that show on imagery.
WORST_CASE, UNCONFIRMED, LATER = "#ffffff", "#ff00c8", "#ffeda0"
REACHED_ASSET, LIKELY_ASSET, UNKNOWN_ASSET = "#ff0000", "#c2007a", palette.UNSEEN


def write(path: Path, briefing: Briefing, shapes: GeoDataFrame, contours: GeoDataFrame) -> None:
    """Write the KMZ, given the incidents with their shapes and the contours, both in degrees."""
    live = briefing._fires.query("status != 'out'").join(shapes[["geometry", "worst_case"]])
    fires = live.sort_values("going", ascending=False, kind="stable")[:MOST_MARKS]
    worst, units = fires.query("going and high_24h_km2 > 0"), briefing._units
    growing = fires["worst_case"][fires["expected_72h_km2"] >= GROWING_KM2]
    folders = {
        _named("Perimeters", len(live)): [_fire(fire, units) for fire in fires.itertuples()],
        "Worst cases": [_worst_case(fire, units) for fire in worst.itertuples()],
        "Contours": _contours(contours, growing.to_numpy()),
    }
    if (assets := briefing._assets) is not None:
        some = assets[:MOST_MARKS].to_crs(LONLAT)
        rows = some[["name", "status", "fire", *PROBABILITIES]].to_dict("records")
        marks = map(_asset, rows, some.simplify(DETAIL_DEGREES))
        folders[_named("Assets", len(assets))] = list(marks)
    text = [note for note in briefing.notes if note.startswith(ALERTS)]
    text += headline.of_unknown(live, briefing.data)
    write_kml(path, briefing.outlook, folders, text, is_stale=briefing._is_stale)


def _named(folder: str, total: int) -> str:
    return f"{folder} (the first {MOST_MARKS:,} of {total:,})" if total > MOST_MARKS else folder


def _fire(fire: Any, units: words.Units) -> Placemark:
    """A going or unconfirmed fire also gets a point, since a viewer labels no polygon."""
    is_seen, place = fire.status != "unconfirmed", shapely.Point(fire.longitude, fire.latitude)
    text = [f"Its state is {fire.state}."] + [f"It covers {units.both(fire.area_km2)}."] * is_seen
    if fire.expected_24h_km2 >= 0:  # it has an outlook
        text += [f"Expect {units.both(fire.expected_24h_km2)} more within 24 hours."]
    shape = shapely.GeometryCollection([place] * (fire.going or not is_seen) + [fire.geometry])
    colour = palette.BURNED if is_seen else UNCONFIRMED
    return Placemark(f"Fire {fire.rank}: {fire.title}", text, colour, shape, {"fire": fire.id})


def _worst_case(fire: Any, units: words.Units) -> Placemark:
    name = f"Worst case of fire {fire.rank}: {fire.title}"
    text = f"It adds {units.both(fire.high_24h_km2)} within 24 hours. One day in ten exceeds that."
    return Placemark(name, [text], WORST_CASE, fire.worst_case, {"fire": fire.id})


def _contours(contours: GeoDataFrame, fires: np.ndarray) -> list[Placemark]:
    """One placemark for each contour that a card draws, round some fires' shapes."""
    near = contours.sindex.query(fires, "dwithin", distance=CONTOUR_DEGREES)[1]
    marks = []
    for (hours, level), own in contours.iloc[np.unique(near)].groupby(["hours", "probability"]):
        if hours == 24 or (hours, level) == (72, LIKELY):
            fields = {"probability": level, "hours": hours}
            mark = contour_mark(shapely.multipolygons(own.geometry), fields)
            marks.append(mark if hours == 24 else mark._replace(colour=LATER))
    return marks


def _asset(asset: dict[str, Any], shape: shapely.Geometry) -> Placemark:
    status, chances = asset["status"], np.nan_to_num([asset[name] for name in PROBABILITIES])
    if status == REACHED:
        text, colour = [], REACHED_ASSET
    elif status == UNKNOWN or not chances[-1]:
        text, colour = ["That does not mean safe."], UNKNOWN_ASSET
    else:
        text = [f"{words.percent(p)} in {h} h" for h, p in zip(HORIZONS, chances, strict=True)]
        colour = LIKELY_ASSET if chances[-1] >= LIKELY else palette.OUTLINE
    data = {"status": status, "fire": asset["fire"]}
    return Placemark(asset["name"], [f"Status: {status}.", *text], colour, shape, data)
