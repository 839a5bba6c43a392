"""Replies of feature services: ArcGIS's, such as NIFC's, and those of WFS and OGC API."""

import json
import os
import re
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from wfxr.errors import InputError, LateFeedError
from wfxr.io import http, tables
from wfxr.io.paths import Source, is_http, read_bytes

MORE = "exceededTransferLimit"
CUT_SHORT = "the service sent only its first rows. Ask for the rest, or for less."


def check_whole(suffix: str, content: bytes) -> None:
    """Refuse a saved reply that says that there is more, and JSON that holds no features."""
    if suffix == ".gml":
        counts = dict(re.findall(rb'number(Matched|Returned)="(\d+)"', content[:5000]))
        if len(counts) == 2 and int(counts[b"Matched"]) > int(counts[b"Returned"]):
            raise InputError(CUT_SHORT)
    if suffix not in (".json", ".geojson"):
        return
    reply = _parsed(content)
    if "type" not in reply and "features" not in reply:
        raise InputError(
            f"it is JSON with {', '.join(list(reply)[:5])}, but not GeoJSON: it has no features. "
            "Export it as GeoJSON."
        )
    totals = (reply.get(key) for key in ("numberMatched", "totalFeatures"))
    is_short = any(isinstance(n, int) and n > len(reply.get("features") or ()) for n in totals)
    has_next = any(link.get("rel") == "next" for link in reply.get("links") or ())
    if is_short or has_next or _take_flag(reply):
        raise InputError(CUT_SHORT)


def read_reply(source: Source, max_features: int) -> dict[str, Any]:
    """The JSON at a path or URL. A URL's further pages are fetched and joined to it."""
    reply = page = _parsed(read_bytes(source))
    with http.Client() as client:
        while _take_flag(page):
            if not is_http(source):
                raise InputError(
                    "the service sent only its first rows. Give the query's URL, so that the rest "
                    "can be fetched, or ask for less."
                )
            features = reply.get("features", [])
            if len(features) > max_features:
                raise InputError(f"it is past the limit of {max_features:,} shapes. Ask for less.")
            previous, page = page, _parsed(client.get(_page_after(source, len(features))))
            if not features or page.get("features") == previous["features"]:
                raise InputError("the service sent only its first rows, and gives no next page.")
            reply = reply | {"features": features + page.get("features", [])}
    return reply


def _parsed(content: bytes) -> dict[str, Any]:
    text = tables.as_text(content)
    try:
        reply = json.loads(text)
    except json.JSONDecodeError:
        reply = None
    if not isinstance(reply, dict):
        raise InputError(f"it is not features in JSON, or it is cut off. {tables.quoted(text)}")
    if error := reply.get("error"):  # it comes as HTTP 200
        error = error if isinstance(error, dict) else {"message": error}
        code = str(error.get("code", ""))
        words = " ".join(map(str, [error.get("message", ""), *(error.get("details") or [])]))
        kind = LateFeedError if code == "429" or code.startswith("5") else InputError
        raise kind(f"the service answered with error {code}. {tables.quoted(words)}")
    return reply


def _take_flag(page: dict[str, Any]) -> bool:
    """Whether more pages follow. ArcGIS's JSON says so at the top, and GeoJSON in `properties`."""
    return bool(page.pop(MORE, False) or (page.get("properties") or {}).pop(MORE, False))


def _page_after(url: Source, count: int) -> str:
    parts = urlsplit(os.fspath(url))
    query = {"orderByFields": "OBJECTID"} | dict(parse_qsl(parts.query))
    query["resultOffset"] = str(int(query.get("resultOffset", 0)) + count)
    return parts._replace(query=urlencode(query)).geturl()
