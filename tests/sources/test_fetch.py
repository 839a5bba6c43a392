import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import wfxr

NAMES = [
    f"{y}/fire_{n}/{y}-08-0{d}.tif" for y, n in [(2020, 1), (2021, 2), (2021, 3)] for d in (1, 2)
]
IMAGES = {name: np.random.default_rng(n).bytes(200_000) for n, name in enumerate(NAMES)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.agents.append(self.headers["User-Agent"])
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body, mishap = (
            server.content[first : last + 1],
            server.mishaps.pop(0) if server.mishaps else None,
        )
        self.send_response(mishap if isinstance(mishap, int) else 206)
        if isinstance(mishap, int):
            self.send_header("Retry-After", "7")
            body = b""
        else:
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(server.content)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: len(body) // 2] if mishap == "drop" else body
        server.sent += len(body)  # first, or the test could go on before it is counted
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, image in {
            **IMAGES,
            "../2021/fire_9/2021-08-01.tif": b"x",
            "2021/fire_2/../../../x": b"x",
        }.items():
            archive.writestr(name, image)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.mishaps, server.sent, server.waits = content.getvalue(), [], 0, []
        server.agents = []
        server.url = f"http://127.0.0.1:{server.server_port}/wsts.zip"
        monkeypatch.setattr("wfxr.io.http.sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files_in(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def test_one_fire_comes_without_the_rest(server, tmp_path, run):
    assert run("fetch", "wsts", tmp_path, "--fire", 2, "--url", server.url)[0] == 0
    assert files_in(tmp_path) == {name: IMAGES[name] for name in NAMES[2:4]}
    assert server.sent < 410_000


def test_neighbouring_images_come_in_one_request_that_names_wfxr(server, tmp_path):
    wfxr.fetch_wsts(tmp_path / "two", fires=[2], url=server.url)
    for_two = len(server.agents)
    wfxr.fetch_wsts(tmp_path / "six", url=server.url)
    assert server.agents == [f"wfxr/{wfxr.__version__}"] * 2 * for_two


def test_drops_and_rate_limits_cost_only_time_and_nothing_leaves_the_folder(server, tmp_path):
    server.mishaps = [429, None, *["drop", 503, "drop", None] * 8]
    wfxr.fetch_wsts(tmp_path / "wsts", url=server.url)
    assert files_in(tmp_path) == {f"wsts/{name}": image for name, image in IMAGES.items()}
    assert server.waits[0] == 7 and server.sent < 1.02 * len(server.content)


def test_a_second_run_fetches_only_what_is_missing_or_wrong(server, tmp_path):
    wfxr.fetch_wsts(tmp_path, years=[2021], url=server.url)
    (tmp_path / NAMES[2]).write_bytes(bytes(200_000))
    server.sent = 0
    wfxr.fetch_wsts(tmp_path, years=[2021], url=server.url)
    assert (
        files_in(tmp_path) == {name: IMAGES[name] for name in NAMES[2:]} and server.sent < 210_000
    )


def test_a_damaged_image_is_not_kept(server, tmp_path):
    server.content = server.content[:1000] + bytes(10) + server.content[1010:]
    with pytest.raises(wfxr.WfxrError, match="CRC"):
        wfxr.fetch_wsts(tmp_path, url=server.url)
    assert not files_in(tmp_path)


@pytest.mark.parametrize(
    ("mishaps", "options", "cause"),
    [
        ([404], {}, "HTTP 404"),
        ([200], {}, "ignores range requests"),
        ([503] * 8, {}, "again to resume"),
        ([], {"fires": [7]}, "no fire_7"),
        ([], {"years": [1999]}, "2020, 2021"),
    ],
)
def test_what_cannot_be_had_is_named(server, tmp_path, mishaps, options, cause):
    server.mishaps = list(mishaps)
    with pytest.raises(wfxr.WfxrError, match=cause):
        wfxr.fetch_wsts(tmp_path, url=server.url, **options)
