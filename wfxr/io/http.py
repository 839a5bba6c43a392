"""The one HTTP client: it retries, takes byte ranges, and gives up on a server that dawdles."""

from __future__ import annotations

import gzip
import re
import threading
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic, sleep
from typing import TypeVar

import requests
from urllib3.exceptions import HTTPError, ReadTimeoutError
from urllib3.util import Retry

from wfxr.errors import InputError, LateFeedError
from wfxr.version import __version__

PATIENCE_S = 30.0  # for a server that is down, silent or trickling
TOTAL_S = 900.0  # for one that makes progress
BUCKET_SILENCE_S = 10.0  # a store of files answers at once, so a silent request is made again
LEAST_BYTES_A_SECOND = 32_000
ANSWER_S = 0.1  # what any whole answer earns, since many small files come at a low rate
TRIES, BACKOFF_S, LONGEST_WAIT_S = 4, 0.25, 600.0
PASSING_STATUSES = (408, 429, *range(500, 600))
WORKERS = 8  # requests at a time to one server
FAILURES_IN_A_ROW = 3 * WORKERS  # files, after which the server is taken to be down
MAX_BYTES = 2**28
REASON_CHARACTERS = 200  # of a server's own words
TIMEOUTS = (requests.Timeout, ReadTimeoutError)
BAD_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
Key = TypeVar("Key")
Value = TypeVar("Value")


class MissingError(InputError):
    """HTTP 404, or the 403 with which a bucket answers for a file that it lacks."""


class _Deadline:
    """Time in hand. Waiting spends it, and progress earns it back, up to what it began with."""

    def __init__(self, patience_s: float, total_s: float) -> None:
        self.patience_s, self.total_s = patience_s, total_s
        self.in_hand_s, self.spent_s = patience_s, 0.0
        self._waiters, self._since, self._lock = 0, monotonic(), threading.Lock()

    def update(self, earned_s: float = 0, waiters: int = 0) -> float:
        """The seconds left. Once there are none, none can be earned."""
        with self._lock:
            waited = monotonic() - self._since if self._waiters else 0
            self._since, self._waiters = monotonic(), self._waiters + waiters
            self.spent_s, self.in_hand_s = self.spent_s + waited, self.in_hand_s - waited
            if self.in_hand_s > 0:
                self.in_hand_s = min(self.in_hand_s + earned_s, self.patience_s)
            return min(self.in_hand_s, self.total_s - self.spent_s)

    def wait_for(self, event: threading.Event, kept_s: float = 0) -> None:
        """Wait for an event, or until only `kept_s` are left. The caller's other work is not held
        against the server.
        """
        try:
            left_s = self.update(waiters=1)
            while left_s > kept_s and not event.wait(left_s - kept_s):
                left_s = self.update()
        finally:
            self.update(waiters=-1)


@dataclass
class _Download:
    url: str
    start: int | None  # None for the whole file
    stop: int | None
    max_bytes: int
    content: bytearray = field(default_factory=bytearray)
    file_size: int = 0
    is_whole: bool = False
    failure: Exception | None = None  # of the latest try
    retry_after_s: float | None = None  # as the latest answer asked
    heard_at: float = field(default_factory=monotonic)  # when it began, or its latest bytes came
    ended: threading.Event = field(default_factory=threading.Event)  # it shares this with a spare


class Client:
    """The requests of one fetch, from any threads, under one deadline.

    Errors do not name the address, which may hold a key: call it within `paths.reading`.

    Args:
        patience_s: How far the server may fall behind the least rate.
        total_s: How long it may take in all.
        silence_s: After which a request is made again. By default it is waited for, and a
            spare is made beside it once a third of the patience is left.
        tries: For each file. A range that was cut off goes on from there, with fresh tries.
    """

    def __init__(
        self,
        *,
        patience_s: float | None = None,
        total_s: float | None = None,
        silence_s: float | None = None,
        tries: int = TRIES,
    ) -> None:
        self._deadline = _Deadline(patience_s or PATIENCE_S, total_s or TOTAL_S)
        self._silence_s = silence_s or self._deadline.patience_s
        self._retry = Retry(tries - 1, backoff_factor=BACKOFF_S, status_forcelist=PASSING_STATUSES)
        self._failures, self._last_failure = 0, ""
        self._session = requests.Session()  # it reads HTTP_PROXY, HTTPS_PROXY and NO_PROXY
        self._session.headers["User-Agent"] = f"wfxr/{__version__}"  # Zenodo throttles others
        self._session.headers["Accept-Encoding"] = "gzip"  # whose end can be checked

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def get(
        self,
        url: str,
        start: int | None = None,
        stop: int | None = None,
        *,
        max_bytes: int = MAX_BYTES,
    ) -> bytes:
        """A file, or its bytes from `start` up to but not including `stop`."""
        return bytes(self._fetch(_Download(url, start, stop, max_bytes)).content)

    def size(self, url: str) -> int:
        return self._fetch(_Download(url, 0, 1, MAX_BYTES)).file_size

    def _fetch(self, download: _Download) -> _Download:
        if self._failures >= FAILURES_IN_A_ROW or self._deadline.update() <= 0:
            raise LateFeedError(self._last_failure or self._overdue(download))
        # In a thread that can be left behind, as no timeout stops headers that trickle.
        spare, patience_s = replace(download, content=bytearray()), self._deadline.patience_s
        threading.Thread(target=self._try_repeatedly, args=[download], daemon=True).start()
        self._deadline.wait_for(download.ended, patience_s / 3)
        # The first stays open, since a service that is working out its answer is silent too.
        is_silent = not download.failure and monotonic() - download.heard_at > patience_s / 2
        if is_silent and not download.ended.is_set():
            threading.Thread(target=self._try_repeatedly, args=[spare], daemon=True).start()
        self._deadline.wait_for(download.ended)
        download = spare if spare.is_whole else download
        if download.is_whole:
            self._failures = 0
            return download
        failure = download.failure or LateFeedError(self._overdue(download))
        if isinstance(failure, LateFeedError):
            self._failures, self._last_failure = self._failures + 1, str(failure)
        raise failure

    def _try_repeatedly(self, download: _Download) -> None:
        """`Retry` counts the tries and sets the waits. Mounted on the session, it would see neither
        a body that is cut off nor the deadline.
        """
        retry = self._retry
        while not download.ended.is_set() and self._deadline.update() > 0:
            if download.start is None:  # FIRMS's API serves no ranges, so it starts again
                download.content.clear()
            held, download.retry_after_s = len(download.content), None
            try:
                self._request(download)
                break
            except Exception as error:
                # What the server did on an earlier try says more than its silence on this one.
                if not (download.failure and isinstance(error, TIMEOUTS)):
                    download.failure = _in_our_words(error, self._silence_s)
            has_gained = download.start is not None and len(download.content) > held
            if not isinstance(download.failure, LateFeedError) or not (has_gained or retry.total):
                break
            retry = self._retry if has_gained else retry.increment()
            pause_s = min(download.retry_after_s or retry.get_backoff_time(), LONGEST_WAIT_S)
            if pause_s >= self._deadline.update():
                break
            sleep(pause_s)
        download.ended.set()

    def _request(self, download: _Download) -> None:
        headers, first = {}, (download.start or 0) + len(download.content)
        if download.start is not None:
            last = "" if download.stop is None else download.stop - 1
            headers = {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
        get = partial(self._session.get, stream=True, timeout=self._silence_s)
        with get(download.url, headers=headers) as response:
            if not response.ok:
                raise self._refusal(response, download)
            if headers:
                served = response.headers.get("Content-Range", "")
                if not (match := re.fullmatch(rf"bytes {first}-\d+/(\d+)", served)):
                    raise InputError("the server ignores range requests.")
                download.file_size = int(match[1])
            read: Callable[[int], bytes] = partial(response.raw.read1, decode_content=True)
            if "gzip" in response.headers.get("Content-Encoding", "").lower():
                read = gzip.GzipFile(fileobj=response.raw).read1  # urllib3 takes half for a whole
            while piece := read(2**20):
                download.content += piece
                download.heard_at = monotonic()
                if len(download.content) > download.max_bytes:
                    raise InputError(f"it is past the limit of {download.max_bytes >> 20:,} MiB.")
                if self._deadline.update(len(piece) / LEAST_BYTES_A_SECOND) <= 0:
                    return
        download.is_whole = True
        self._deadline.update(ANSWER_S)

    def _refusal(self, response: requests.Response, download: _Download) -> InputError:
        status = response.status_code
        text = next(response.iter_content(4096), b"").decode(errors="replace")
        words = " ".join(re.sub(r"<[^>]*>", " ", text).split())[:REASON_CHARACTERS]
        reason = "".join(filter(str.isprintable, words)) or response.reason
        message = f"the server answered with HTTP {status}: {reason}"
        if status in (403, 404):
            self._deadline.update(ANSWER_S)
            return MissingError(message if status == 403 else "it does not exist (HTTP 404).")
        if not self._retry.is_retry("GET", status):
            return InputError(message)
        if (seconds := response.headers.get("Retry-After", "")).isdecimal():
            download.retry_after_s = float(seconds)
            message += f" Try again in {seconds} seconds."
        return LateFeedError(message)

    def _overdue(self, download: _Download) -> str:
        if self._deadline.spent_s >= self._deadline.total_s:
            return f"the download took over {self._deadline.total_s:g} seconds."
        if download.content:
            return f"the server is too slow: under {LEAST_BYTES_A_SECOND // 1000} kB a second."
        return f"the server sent nothing for {self._deadline.patience_s:g} seconds."


def gather(
    fetch: Callable[[Key], Value], keys: Iterable[Key], failures: list[InputError]
) -> dict[Key, Value]:
    """What can be had of each key, fetched side by side. The errors are added to `failures`."""
    with ThreadPoolExecutor(WORKERS) as pool:
        answers = {key: pool.submit(fetch, key) for key in keys}
    values = {}
    for key, answer in answers.items():
        try:
            values[key] = answer.result()
        except InputError as error:
            failures.append(error)
    return values


def _in_our_words(error: Exception, silence_s: float) -> Exception:
    """The libraries' own messages hold the whole address."""
    if isinstance(error, TIMEOUTS):
        return LateFeedError(f"the server sent nothing for {silence_s:g} seconds.")
    if isinstance(error, requests.exceptions.SSLError):
        return InputError("the server's certificate or encryption is not sound.")
    if isinstance(error, requests.exceptions.ProxyError):
        return LateFeedError("the proxy cannot be reached, or refuses.")
    if isinstance(error, requests.ConnectionError):
        return LateFeedError("the server cannot be reached.")
    if isinstance(error, (HTTPError, requests.exceptions.ChunkedEncodingError, *BAD_GZIP)):
        return LateFeedError("the download was cut off. Try again.")
    if isinstance(error, requests.RequestException):
        return InputError(f"the address cannot be followed ({type(error).__name__}).")
    return error
