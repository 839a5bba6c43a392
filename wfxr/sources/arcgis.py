"""Replies of ArcGIS's feature services, such as NIFC's, and any other features in JSON."""

import json
import os
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from wfxr.errors import InputError, LateFeedError
from wfxr.sources import http, tables
from wfxr.sources.paths import Source, is_http, read_bytes

MORE = "exceededTransferLimit"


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
    return bool(page.pop(MORE, False) or (page.get("properties") or {}).get(MORE))


def _page_after(url: Source, count: int) -> str:
    parts = urlsplit(os.fspath(url))
    query = {"orderByFields": "OBJECTID"} | dict(parse_qsl(parts.query))
    query["resultOffset"] = str(int(query.get("resultOffset", 0)) + count)
    return parts._replace(query=urlencode(query)).geturl()
