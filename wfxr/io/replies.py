"""JSON, and the replies of feature services: ArcGIS's, and those of WFS and OGC API."""

import json
import os
import re
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from wfxr.errors import InputError, LateFeedError
from wfxr.io import http, tables
from wfxr.io.paths import Source, is_http

MORE = "exceededTransferLimit"
CUT_SHORT = (
    "the service sent only its first rows, and gives no next page here. Ask for the rest, or for "
    "less. An ArcGIS query is followed to its end if you give its URL."
)
MAX_PAGED_ROWS = 200_000


def read_json(content: bytes, source: Source) -> dict[str, Any] | list[dict[str, Any]]:
    """A list of records, or all the features of a reply. A URL's further pages are fetched."""
    reply = _parsed(content)
    if isinstance(reply, list) and all(isinstance(record, dict) for record in reply):
        return reply
    if not isinstance(reply, dict) or not reply.keys() & {"type", "features"}:
        cause = "it is JSON, but not GeoJSON or a list of rows. Export it as GeoJSON"
        raise InputError(f"{cause}. {tables.quoted(content)}")
    page, features = reply, reply.get("features") or []
    with http.Client() as client:
        while _take_flag(page):
            if not (is_http(source) and features):
                raise InputError(CUT_SHORT)
            if len(features) > MAX_PAGED_ROWS:
                raise InputError(f"it is past the limit of {MAX_PAGED_ROWS:,} rows. Ask for less.")
            previous, page = page, _parsed(client.get(_page_after(source, len(features))))
            if not isinstance(page, dict) or page.get("features") == previous.get("features"):
                raise InputError(CUT_SHORT)
            features = features + page.get("features", [])
    totals = (reply.get(key) for key in ("numberMatched", "totalFeatures"))
    is_short = any(isinstance(total, int) and total > len(features) for total in totals)
    if is_short or any(link.get("rel") == "next" for link in reply.get("links") or ()):
        raise InputError(CUT_SHORT)
    return reply | {"features": features} if features else reply


def check_gml(content: bytes) -> None:
    """Refuse a reply of a WFS that says that there is more."""
    counts = dict(re.findall(rb'number(Matched|Returned)="(\d+)"', content[:5000]))
    if len(counts) == 2 and int(counts[b"Matched"]) > int(counts[b"Returned"]):
        raise InputError(CUT_SHORT)


def _parsed(content: bytes) -> Any:
    try:
        reply = json.loads(tables.as_text(content))
    except json.JSONDecodeError as error:
        cause = f"it is not JSON, or is cut off or damaged at line {error.lineno}"
        raise InputError(f"{cause}. {tables.quoted(content)}") from None
    if isinstance(reply, dict) and (refusal := reply.get("error")):  # it comes as HTTP 200
        refusal = refusal if isinstance(refusal, dict) else {"message": refusal}
        code = str(refusal.get("code", ""))
        words = " ".join(map(str, [refusal.get("message", ""), *(refusal.get("details") or [])]))
        kind = LateFeedError if code == "429" or code.startswith("5") else InputError
        raise kind(f"the service answered with error {code}. {tables.quoted(words.encode())}")
    return reply


def _take_flag(page: dict[str, Any]) -> bool:
    """Whether more pages follow. ArcGIS's JSON says so at the top, and GeoJSON in `properties`."""
    return bool(page.pop(MORE, False) or (page.get("properties") or {}).pop(MORE, False))


def _page_after(url: Source, count: int) -> str:
    parts = urlsplit(os.fspath(url))
    query = {"orderByFields": "OBJECTID"} | dict(parse_qsl(parts.query))
    query["resultOffset"] = str(int(query.get("resultOffset", 0)) + count)
    return parts._replace(query=urlencode(query)).geturl()
