import socket
import threading
import time
from contextlib import contextmanager, suppress

import pandas as pd
import pytest

from wfxr.cube.clock import now
from wfxr.errors import InputError, LateFeedError
from wfxr.io import http
from wfxr.io.paths import read_bytes, reading

CONTENT = bytes(range(256)) * 400


@pytest.fixture
def url(site, impatient):
    site.files["/a"] = CONTENT
    return f"{site.url}/a"


@contextmanager
def dribbling(pieces, pause):
    """A server that sends the pieces of one answer with a pause before each."""

    def respond():
        with suppress(OSError), server.accept()[0] as connection:
            connection.recv(9999)
            for piece in pieces:
                time.sleep(pause)
                connection.sendall(piece)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=respond, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a"


@pytest.mark.parametrize("mishap", [503, 429, "down", "cut", "silent"])
def test_passing_faults_cost_only_time(site, url, mishap):
    site.mode = lambda *_: mishap if len(site.requests) < 3 else None
    assert http.Client(patience_s=20, silence_s=0.2).get(url) == CONTENT


def test_a_connection_that_hangs_gets_a_second_beside_it(site, url, monkeypatch):
    monkeypatch.setattr(http, "PATIENCE_S", 3.0)
    site.mode = lambda *_: "silent" if len(site.requests) == 1 else None
    assert read_bytes(url) == CONTENT and len(site.requests) == 2


def test_a_service_that_thinks_for_long_is_still_waited_for():
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    with dribbling([answer], 3.1) as url:
        assert http.Client(patience_s=4.5).get(url) == b"ok"


def test_a_packed_body_is_unpacked_and_refused_if_it_is_cut_short(site, url):
    site.mode = "gzip"
    assert read_bytes(url) == CONTENT
    site.mode = "cut gzip"
    with pytest.raises(LateFeedError, match="cut off"):
        read_bytes(url)


def test_silence_on_a_later_try_does_not_hide_what_went_wrong(site, url):
    site.mode = lambda *_: "cut" if len(site.requests) == 1 else "silent"
    with pytest.raises(LateFeedError, match="cut off"):
        http.Client(patience_s=20, silence_s=0.5, tries=2).get(url)


def test_a_range_that_is_cut_off_goes_on_from_there(site, url):
    site.mode = lambda *_: "cut" if len(site.requests) == 1 else None
    assert http.Client().get(url, 100, 300) == CONTENT[100:300]
    assert [part for _, part in site.requests] == ["bytes=100-299", "bytes=200-299"]


def test_a_wrong_address_is_not_tried_again_and_is_no_late_feed(site, url):
    site.mode = 400
    with pytest.raises(InputError, match="HTTP 400") as error:
        http.Client().get(url)
    assert len(site.requests) == 1 and error.value.exit_status == 1


def test_one_deadline_serves_all_the_requests_of_a_fetch(site, url):
    site.mode, client = "slow", http.Client(patience_s=0.5)
    for _ in range(3):
        with pytest.raises(LateFeedError, match="too slow"):
            client.get(url)
    assert len(site.requests) == 1


def test_headers_that_trickle_are_given_up_on():
    with (
        dribbling([b"HTTP/1.1 200 OK\r\nX: ", *[b"x"] * 10_000], 0.05) as url,
        pytest.raises(LateFeedError, match="sent nothing"),
    ):
        http.Client(patience_s=0.3).get(url)


def test_real_progress_outlasts_the_patience_but_not_the_total():
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {15 * len(CONTENT)}\r\n\r\n".encode()
    with dribbling([head, *[CONTENT] * 15], 0.1) as url:
        assert http.Client(patience_s=1).get(url) == CONTENT * 15
    with (
        dribbling([head, *[CONTENT] * 15], 0.1) as url,
        pytest.raises(LateFeedError, match=r"took over 0\.3 seconds"),
    ):
        http.Client(total_s=0.3).get(url)


def test_the_callers_own_time_is_not_held_against_the_server(url, monkeypatch):
    client = http.Client()
    client.get(url)
    monkeypatch.setattr(http, "monotonic", lambda: time.monotonic() + 3600)
    assert client.get(url) == CONTENT


def test_a_server_that_keeps_failing_is_left_alone(site, url):
    site.mode, client = 503, http.Client(patience_s=60, tries=1)
    for _ in range(100):
        with pytest.raises(LateFeedError, match="HTTP 503"):
            client.get(url)
    assert len(site.requests) == http.FAILURES_IN_A_ROW


def test_a_proxy_is_honoured(site, serve, monkeypatch):
    for name in ("http_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTP_PROXY", site.url)
    with serve({}) as (address, direct):
        site.files[f"{address}/a"] = b"by proxy"
        assert read_bytes(f"{address}/a") == b"by proxy" and not direct


def test_an_answer_past_the_limit_is_refused(url):
    with pytest.raises(InputError, match="past the limit"):
        http.Client().get(url, max_bytes=1000)


@pytest.mark.parametrize("mode", ["down", "cut", 503, 404])
def test_no_message_holds_a_secret(site, url, mode):
    site.mode, site.files["/a?token=hunter2x"] = mode, CONTENT
    secret = url.replace("//", "//me:swordfish@") + "?token=hunter2x"
    with pytest.raises(InputError) as error, reading(secret):
        read_bytes(secret)
    assert "hunter2x" not in str(error.value) and "swordfish" not in str(error.value)


def test_the_present_can_be_set(monkeypatch):
    monkeypatch.setenv("WFXR_NOW", "2026-08-14T06:00-07:00")
    assert now() == pd.Timestamp("2026-08-14 13:00")
    monkeypatch.setenv("WFXR_NOW", "teatime")
    with pytest.raises(InputError, match="WFXR_NOW: 'teatime' is not a date"):
        now()
