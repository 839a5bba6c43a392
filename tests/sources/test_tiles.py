import pytest

from wfxr.errors import InputError
from wfxr.sources.environment import TileSet
from wfxr.sources.ground import tiles
from wfxr.sources.ground.tiles import read_tiles

KEYS = [(40, 97), (41, 97), (41, 98)]


def test_tiles_are_fetched_once_and_one_that_the_mirror_lacks_is_absent(tile_mirror):
    tile_mirror.absent = [(41, 98)]
    expected = {key: tile_mirror.jpeg(*key) for key in KEYS[:2]}, []
    assert read_tiles("tiles", KEYS) == expected
    assert read_tiles("tiles", [*KEYS[:2], (3, -1)]) == expected and len(tile_mirror.requests) == 3


def test_gibs_takes_y_before_x_and_lacks_no_tile(site, tile_mirror, monkeypatch):
    monkeypatch.setattr(tiles, "GIBS", site.url)
    monkeypatch.delenv("WFXR_TILES_URL")
    site.files[f"/{tiles.GIBS_LAYER}/8/97/40.jpeg"] = tile_mirror.jpeg(40, 97)
    found, (note,) = read_tiles("tiles", KEYS)
    assert list(found) == [(40, 97)] and note.startswith("DEGRADED: no imagery for 2 of 3")


@pytest.mark.parametrize("mode", ["down", "silent", "slow", "cut", "html", 503])
def test_a_broken_server_leaves_the_cache_and_one_note(tile_mirror, impatient, mode, monkeypatch):
    monkeypatch.setenv("WFXR_TILES_URL", tile_mirror.url.replace("//", "//me:hunter2x@"))
    read_tiles("tiles", KEYS[2:])
    tile_mirror.mode = mode
    found, (note,) = read_tiles("tiles", KEYS)
    assert list(found) == KEYS[2:] and note.startswith("DEGRADED: ") and "hunter2x" not in note
    tile_mirror.mode = None
    assert list(read_tiles("tiles", KEYS)[0]) == KEYS


def test_damaged_tiles_in_the_cache_are_fetched_again(tile_mirror, tmp_path):
    before = read_tiles("tiles", KEYS)
    for size, path in zip((0, 5, 900), tmp_path.glob("cache/tiles-1/**/*.jpeg"), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    assert read_tiles("tiles", KEYS) == before and len(tile_mirror.requests) == 6


def test_a_folder_gives_its_sound_tiles_and_names_another(tile_mirror, tmp_path):
    for (x, y), size in zip(KEYS, (256, 512), strict=False):
        (folder := tmp_path / f"imagery/8/{x}").mkdir(parents=True)
        (folder / f"{y}.jpeg").write_bytes(tile_mirror.jpeg(x, y, size))
    for source in (tmp_path, str(tmp_path / "imagery")):
        found, (note,) = read_tiles(source, KEYS)
        assert list(found) == KEYS[:1] and "1 of 3" in note and "8/41/97.jpeg" in note
    assert not tile_mirror.requests


def test_a_folder_without_tiles_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no imagery/8/X/Y"):
        read_tiles(tmp_path, [])
    with pytest.raises(InputError, match="no such folder"):
        read_tiles(tmp_path / "ground", KEYS)


def test_real_tiles_are_read(data):
    found, notes = read_tiles(data / "ground", [(53, 100), (0, 0)])
    assert list(found) == [(53, 100)] and not notes


def test_one_damaged_tile_does_not_stop_further_reads(tile_mirror, tmp_path):
    for (x, y), size in zip(KEYS, (256, 512, 256), strict=True):
        (folder := tmp_path / f"imagery/8/{x}").mkdir(parents=True, exist_ok=True)
        (folder / f"{y}.jpeg").write_bytes(tile_mirror.jpeg(x, y, size))
    tiles = TileSet(tmp_path).read(KEYS[:2]).read(KEYS)
    assert set(tiles.found) == {KEYS[0], KEYS[2]} and len(tiles.notes) == 1
