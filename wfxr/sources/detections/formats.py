"""The rows of a file of detections, in any format, as text under FIRMS's names for its columns."""

import pandas as pd

from wfxr.cube.space.grid import LONLAT
from wfxr.io import tables
from wfxr.io.paths import Source
from wfxr.sources.reader import is_mapped, read_parts

OTHER_NAMES = tables.PLACE_NAMES | {
    "acq_date": (
        *("acq_datetime", "acq_date_time", "acquisition_date", "acqdate", "datetime", "date_time"),
        *("datetime_utc", "yyyymmdd_hhmm", "date", "yearday", "detection_time", "timestamp", "t"),
        *("data_hora_gmt", "datahora", "data_pas"),  # INPE's
        "rep_date",  # CWFIS's
    ),
    "acq_time": ("acquisition_time", "acqtime", "time", "time_utc", "hhmm"),
    # Earth Engine's, whose acq_time is in seconds of the day, and the Living Atlas's.
    "acq_epoch": ("esritimeutc",),
    "satellite": ("sat", "platform", "satellite_name", "satelite", "satélite", "satellit"),
    "instrument": ("sensor", "method", "sensor_name", "instrumento"),
    "confidence": ("conf",),
    "frp": (
        *("frp_mw", "frp_(mw)", "frp(mw)", "frp_[mw]", "fire_radiative_power", "power", "power_mw"),
        *("fire_power", "firepower", "total_frp", "feature_frp"),  # NGFS's are of a whole feature
    ),
    "scan": ("ds",),
}
LSA_SAF = {"fire_confidence", "pixel_size"}  # these tell its lists, which name no satellite
OPTIONAL = (*OTHER_NAMES, *LSA_SAF, "type", "type_description")
LAYOUT = tables.Layout(("latitude", "longitude"), OPTIONAL, OTHER_NAMES)


def read_rows(source: Source) -> list[pd.DataFrame]:
    """A table for each part of the file that has rows, and columns of its own."""
    parts = [part for part in read_parts(source, LAYOUT) if len(part)]
    # FIRMS's KML holds each detection twice: as a point, and as a footprint round it.
    points = [p for p in parts if is_mapped(p) and p.crs and (p.geom_type == "Point").any()]
    return [_as_text(part, points) if is_mapped(part) else part for part in parts]


def _as_text(layer: pd.DataFrame, point_layers: list[pd.DataFrame]) -> pd.DataFrame:
    """A layer's rows, placed by their geometry where they have one. A footprint is left out if its
    point is given too.
    """
    if layer.crs is None:
        return tables.from_records(layer, LAYOUT)
    for points in () if (layer.geom_type == "Point").any() else point_layers:
        _, repeated = layer.sindex.query(points.geometry.to_crs(layer.crs), "intersects")
        layer = layer.drop(layer.index[repeated])
    centres = layer.representative_point().to_crs(LONLAT)
    table = pd.DataFrame(layer.drop(columns="geometry"))
    table = table.set_axis(LAYOUT.names(table.columns), axis=1)
    for name, values in {"longitude": centres.x, "latitude": centres.y}.items():
        table[name] = values.astype(object).where(values.notna(), table.get(name))
    return tables.from_records(table, LAYOUT)
