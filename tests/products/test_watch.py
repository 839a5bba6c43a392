"""A watch says each thing once, and loses nothing. The fires are simulated."""

import json
import logging
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import geopandas as gpd
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wfxr
from wfxr.briefing.memory import Memory
from wfxr.errors import InputError
from wfxr.io.messages import Receiver
from wfxr.io.staging import Place

SECRET, NAME = "s3cr3t", "<b>Hut</b>\n@everyone"
BOX = -123.4, 41.2, -122.9, 41.6
CALM, BLOWN_UP, MAPPED = "2021-08-05 18:00", "2021-08-05 20:30", "2021-08-05 23:30"


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages += [message["message"]] * (self.server.status == 200)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def phones():
    """Two receivers of Apprise's JSON."""
    servers = [HTTPServer(("127.0.0.1", 0), Inbox) for _ in range(2)]
    for server in servers:
        server.status, server.messages = 200, []
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def brief(opened, burn, tmp_path_factory):
    """An old fire, which runs east at 21:00. GOES sees a new one from 19:00 until 22:00, with a hut
    in it, and VIIRS maps that at 21:00.
    """
    folder = tmp_path_factory.mktemp("inputs")
    old = [burn(f"2021-08-0{day} 21:00", range(6), range(2 * day)) for day in (3, 4)]
    ran = burn("2021-08-05 21:00", range(6), range(8, 22))
    rows = pd.concat([*old, ran, burn("2021-08-05 21:00", range(55, 65), range(40, 50))])
    lon, lat = (
        gpd.GeoSeries.from_xy(rows.x, rows.y, crs=32610).to_crs(4326).get_coordinates().T.values
    )
    clock = {"acq_date": rows.when.dt.date, "acq_time": rows.when.dt.strftime("%H%M")}
    rows.assign(longitude=lon, latitude=lat, **clock).to_csv(folder / "fires.csv", index=False)
    hut = gpd.GeoDataFrame({"name": [NAME]}, geometry=gpd.points_from_xy([lon[-45]], [lat[-45]]))
    times = pd.date_range("2021-08-05 19:00", "2021-08-05 22:00", freq="5min")
    scans = pd.DataFrame({"acq_date": "2021-08-05", "acq_time": times.strftime("%H%M")})
    scans = scans.assign(longitude=lon[-45], latitude=lat[-45], satellite="G17", frp=4000)
    scans.to_csv(folder / "goes.csv", index=False)

    def brief(out, as_of, **options):
        given = {"bbox": BOX, "assets": hut.set_crs(4326), "geostationary": folder / "goes.csv"}
        options = given | {"as_of": as_of, "overwrite": True} | options
        outcome = wfxr.run_outlook(folder / "fires.csv", out, **options)
        return json.loads((out / "briefing.json").read_text()) | {"outcome": outcome}

    return brief


@pytest.fixture(scope="module")
def first(brief, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return folder, brief(folder / "out", CALM, archive=folder / "all.zarr")


@pytest.fixture
def out(first, tmp_path):
    """A folder that holds the first briefing. Its archive lies beside it."""
    return shutil.copytree(first[0], tmp_path / "copy") / "out"


def kinds(briefing):
    return [event["kind"] for event in briefing["events"]]


def test_a_first_briefing_has_no_events(first):
    folder, said = first
    assert said["fires"][0]["going"] and (said["events"], said["changes"]) == ([], None)
    assert sorted(said["outcome"].files) == sorted(p.name for p in (folder / "out").iterdir())


def test_each_thing_is_said_once_and_a_what_if_leaves_no_trace(brief, out, phones):
    phone = phones[0]
    what_if = brief(out, BLOWN_UP, wind=(10, 270))
    assert (what_if["events"], what_if["changes"]) == ([], None)
    with pytest.raises(InputError, match="what-if makes no events"):
        brief(out, BLOWN_UP, wind=(10, 270), notify=phone.url)

    said = brief(out, BLOWN_UP, notify=phone.url)
    new = said["events"][0]
    assert kinds(said) == ["new_fire", "in_reach"] and f"Ahead: {NAME}." in new["text"]
    assert [fire["id"] for fire in said["changes"]["new_fires"]] == [new["fire"]]
    assert said["changes"]["assets_newly_in_reach"] == [NAME]
    assert phone.messages[0].startswith("Thu 13:30 PDT. New fire, ")
    assert "Ahead: <b>Hut</b> @\u200beveryone." in phone.messages[0]

    said = brief(out, MAPPED, notify=phone.url)
    assert kinds(said) == ["reached", "run", "blind"]
    assert "12\xa0km² (2,920\xa0acres) more, to the east" in said["events"][1]["text"]
    (confirmed,) = (fire for fire in said["fires"] if fire["earlier_ids"] == new["fire"])
    assert confirmed["running"] and confirmed["id"] == said["events"][0]["fire"]

    said = brief(out, "2021-08-05 23:50", notify=phone.url)
    assert said["events"] == said["changes"]["runs"] == [] and len(phone.messages) == 2


def test_a_failed_message_goes_with_an_unchanged_run_and_the_url_stays_secret(
    brief, out, phones, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("WFXR_NOTIFY", " ".join(phone.url for phone in phones))
    phones[0].status = 500
    failed = brief(out, BLOWN_UP)["outcome"]
    assert "NOT SENT to receiver 1: 2 events" in caplog.text and "NOT SENT" in failed.notes[-1]
    phones[0].status = 200
    assert all(brief(out, BLOWN_UP)["outcome"].unchanged for _ in range(2))
    assert phones[0].messages == phones[1].messages and len(phones[0].messages) == 1
    with pytest.raises(InputError, match="URL 2 of --notify") as error:
        brief(out, BLOWN_UP, notify=[phones[0].url, f"nothing://{SECRET}"])
    assert SECRET not in caplog.text + str(error.value) + str(failed)
    assert not any(SECRET.encode() in p.read_bytes() for p in out.rglob("*") if p.is_file())


@pytest.mark.parametrize("victim", ["outlook_watch.json", "outlook.json"])
def test_a_kill_as_the_briefing_is_published_loses_no_event(
    brief, out, phones, monkeypatch, victim
):
    """The memory is the first file to be put in place, and the item is the last."""
    move_to = Place.move_to

    def killed(place, target):
        if target.path == str(out / victim):
            raise KeyboardInterrupt
        move_to(place, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Place, "move_to", killed)
        brief(out, BLOWN_UP, notify=phones[0].url)
    assert kinds(brief(out, "2021-08-05 20:35", notify=phones[0].url)) == []
    assert [message.count("New fire") for message in phones[0].messages] == [1]


def test_a_new_folder_goes_by_the_archive(brief, out):
    archive = out.with_name("all.zarr")
    times = BLOWN_UP, "2021-08-05 20:35"
    said = [brief(out.with_name(str(n)), time, archive=archive) for n, time in enumerate(times)]
    assert list(map(kinds, said)) == [["new_fire", "in_reach"], []]


@pytest.mark.parametrize(
    ("time", "box"), [("2021-08-05 17:00", BOX), (BLOWN_UP, (-123.3, *BOX[1:]))]
)
def test_an_earlier_time_or_another_box_starts_afresh(brief, out, time, box):
    said = brief(out, time, bbox=box)
    assert (said["events"], said["changes"]) == ([], None)


def test_events_that_do_not_fit_one_message_wait_for_the_next(phones):
    texts = [f"{number} {'x' * 300}" for number in range(20)]
    sent = Receiver(phones[0].url, 1).send("Title", texts)
    *paragraphs, rest = phones[0].messages[0].split("\n\n")
    assert 1 < sent < 20 and paragraphs == texts[:sent] and rest == f"{20 - sent} more will follow."


@given(st.lists(st.booleans(), max_size=60))
def test_a_thing_is_news_again_only_once_it_has_been_gone_for_long_enough(holds):
    """There is a briefing each hour, and the thing stands for three."""
    memory = Memory(1, [], 100, 100)
    for step, is_there in enumerate(holds):
        now = 101 + step
        is_news = is_there and memory.begins("Hut", "in_reach", memory.issued + 1e-3, now + 3)
        assert is_news == (is_there and not any(holds[max(step - 3, 0) : step]))
        memory.advance(now, now)


def test_a_backlog_stays_with_its_receiver_or_goes_to_the_one_that_replaces_it(brief, out, phones):
    dead, good = phones
    dead.status = 500
    brief(out, BLOWN_UP, notify=[dead.url, good.url])
    brief(out, BLOWN_UP, notify=[good.url, f"{good.url}/corrected"])
    assert [message.count("New fire") for message in good.messages] == [1, 1]


def test_a_stray_url_is_not_shown(run, tmp_path):
    status, said, error = run("outlook", f"tgram://{SECRET}/1", "--out", tmp_path)
    assert status == 1 and "tgram://***" in error and SECRET not in said + error


def test_a_fire_whose_perimeter_is_withdrawn_can_still_run(brief, out):
    shape = gpd.GeoSeries.from_xy([481_000], [4_589_000], crs=32610).buffer(5000)
    brief(out, "2021-08-05 18:10", perimeters=shape.to_frame("geometry"))
    brief(out, "2021-08-05 18:20")
    assert "run" in kinds(brief(out, MAPPED))


def test_an_archived_ignition_changes_nothing_for_the_next_run(brief, out):
    archive = out.with_name("all.zarr")
    options = {"ignition": (-117.2, 42.6), "as_of": "2021-08-05 19:00", "archive": archive}
    wfxr.run_outlook([], out.with_name("lit"), **options)
    assert json.loads((out.with_name("lit") / "briefing.json").read_text())["last_outlook"] is None
    assert kinds(brief(out.with_name("new"), BLOWN_UP, archive=archive)) == ["new_fire", "in_reach"]
