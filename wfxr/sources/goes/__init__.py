"""Fire detections of geostationary satellites: GOES from NOAA's buckets, or any from a table."""

from wfxr.sources.goes.buckets import CREDIT, fetch_scans, sees
from wfxr.sources.goes.scans import Scans
from wfxr.sources.goes.table import read_table

__all__ = ["CREDIT", "Scans", "fetch_scans", "read_table", "sees"]
