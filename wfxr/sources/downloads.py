"""Fetch a file over HTTP, and tell a feed that is down from an address that is wrong."""

import re
from collections.abc import Iterator

import requests
from urllib3.exceptions import ReadTimeoutError

from wfxr.errors import InputError, LateFeedError
from wfxr.version import __version__

HEADERS = {"User-Agent": f"wfxr/{__version__}"}  # Zenodo throttles generic ones
SILENCE = 30  # seconds
REASON = 200  # characters of a server's own words


def download(url: str) -> Iterator[bytes]:
    """In one request, since FIRMS's API serves no ranges."""
    try:
        with requests.get(url, headers=HEADERS, stream=True, timeout=SILENCE) as response:
            if not response.ok:
                raise _refusal(response)
            yield from response.iter_content(2**20)
    except requests.exceptions.ChunkedEncodingError:
        raise LateFeedError("the download was cut off. Try again.") from None
    except (requests.ConnectionError, requests.Timeout) as error:
        if isinstance(error, requests.Timeout) or isinstance(error.args[0], ReadTimeoutError):
            raise LateFeedError(f"the server sent nothing for {SILENCE} seconds.") from None
        if isinstance(error, requests.exceptions.SSLError):
            raise InputError("the server's certificate or encryption is not sound.") from None
        raise LateFeedError("the server cannot be reached.") from None


def _refusal(response: requests.Response) -> InputError:
    status = response.status_code
    if status == 404:
        return InputError("it does not exist (HTTP 404).")
    text = next(response.iter_content(4096), b"").decode(errors="replace")
    words = " ".join(re.sub(r"<[^>]*>", " ", text).split())[:REASON]
    reason = "".join(filter(str.isprintable, words)) or response.reason
    wait = response.headers.get("Retry-After", "")
    advice = f" Try again in {wait} seconds." if wait.isdigit() else ""
    kind = LateFeedError if status == 429 or status >= 500 else InputError
    return kind(f"the server answered with HTTP {status}: {reason}{advice}")
