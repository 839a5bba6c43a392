"""Fire detections of geostationary satellites: GOES from NOAA's buckets, or any from a table."""

from wfxr.sources.detections.goes.buckets import CREDIT, fetch_scans, sees
from wfxr.sources.detections.goes.scans import Scans
from wfxr.sources.detections.goes.table import read_table

__all__ = ["CREDIT", "Scans", "fetch_scans", "read_table", "sees"]
