"""Folders of pre-fire images, masks and post-fire images."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.cluster.hierarchy import DisjointSet

from wfxr.cube.space.grid import Grid
from wfxr.errors import InputError
from wfxr.io.staging import LocalPath
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import open_image, open_mask, write_image
from wfxr.training.splits import overlaps

INDEX = "synthetic.csv"  # marks a folder that `wfxr synthesize` wrote
ENDING = r"\.(png|tiff?)"
PATTERNS = {role: f"{{fire}}/{role}" for role in ("pre", "mask", "post", "valid")}
MAX_PIXELS = 2 * 10**9  # of all scenes; they take 8 bytes each


def open_scenes(
    folder: LocalPath,
    patterns: Mapping[str, str] | None = None,
    *,
    same_ground: Iterable[Sequence[str]] = (),
    white: float | None = None,
) -> Imagery:
    """Read scenes of PNG or GeoTIFF files, by default `FIRE/pre.png`, `mask.png` and `post.png`.

    Args:
        folder: Where to look, at any depth.
        patterns: How the paths of `pre`, `mask`, `post` and `valid` end, such as
            `{"pre": "{fire}/before/{tile}.png"}`. `*` is anything but a slash. `post` is
            optional, and so is `valid`, which is black where pixels are not to be used.
        same_ground: Groups of fires that overlap, and so must stay on one side of every split.
            GeoTIFFs that overlap are found without it.
        white: The value to show as white. Needed unless the images are 8-bit.
    """
    if unknown := set(patterns or ()) - set(PATTERNS):
        raise InputError(f"Patterns are for {', '.join(PATTERNS)}, not for {min(unknown)}.")
    scenes, pixels = [], 0
    for (fire, name), files in _find(Path(folder), {**PATTERNS, **(patterns or {})}).items():
        scenes.append(_read(files, white).assign_attrs(name=name, fire=fire))
        if (pixels := pixels + scenes[-1]["mask"].size) > MAX_PIXELS:
            raise InputError(f"{folder}: past the limit of {MAX_PIXELS:,} pixels. Take a part.")
    return Imagery(_joined(scenes, same_ground))


def write_scene(scene: xr.Dataset, folder: Path) -> None:
    """Write a scene as `open_scenes` reads it: GeoTIFF if it has a CRS, or else PNG."""
    suffix = ".tif" if scene.rio.crs else ".png"
    for name in ("pre", "mask", "post"):
        tags = scene.attrs if name == "post" else None
        write_image(scene[name], folder / f"{name}{suffix}", tags=tags)


def _find(folder: Path, patterns: Mapping[str, str]) -> dict[tuple[str, str], dict[str, Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    rules = {role: _rule(pattern) for role, pattern in patterns.items()}
    found: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    ours = [index.parent for index in folder.glob(f"*/**/{INDEX}")]
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        if any(part.startswith(".") for part in inner.parts) or any(map(path.is_relative_to, ours)):
            continue
        for role, rule in rules.items():
            if match := rule.search((folder.resolve() / inner).as_posix()):
                name = "_".join(match[key] for key in ("fire", "tile") if key in rule.groupindex)
                if (other := found[match["fire"], name].setdefault(role, path)) != path:
                    raise InputError(f"{other} and {path} are both the {role} image of {name}.")
    if not any("pre" in files for files in found.values()):
        raise InputError(
            f"{folder}: no PNG or GeoTIFF there is named like {patterns['pre']}. Give each fire "
            "a folder with pre.png, mask.png and post.png, or pass --pre, --mask and --post."
        )
    for role in set(patterns) - {role for files in found.values() for role in files}:
        if patterns[role] != PATTERNS[role]:
            raise InputError(f"{folder}: no PNG or GeoTIFF there is named like {patterns[role]}.")
    for files in found.values():
        if absent := [role for role in ("pre", "mask") if role not in files]:
            there = next(iter(files.values()))
            raise InputError(f"{there} has no {absent[0]} image like {patterns[absent[0]]}.")
    return found


def _rule(pattern: str) -> re.Pattern[str]:
    if "{fire}" not in pattern:
        raise InputError(f"The pattern {pattern} needs {{fire}}, so that fires can be kept apart.")
    rule = re.escape(re.sub(f"{ENDING}$", "", pattern, flags=re.I)).replace(r"\*", "[^/]*")
    for key in ("fire", "tile"):
        mark = re.escape(f"{{{key}}}")
        rule = rule.replace(mark, f"(?P<{key}>[^/]+)", 1).replace(mark, f"(?P={key})")
    return re.compile(f"/{rule}{ENDING}$", re.IGNORECASE)


def _read(files: Mapping[str, Path], white: float | None) -> xr.Dataset:
    scene = open_image(files["pre"], white=white)
    grid = Grid.of(scene)
    for role in [role for role in ("mask", "post", "valid") if role in files]:
        part = open_image(files[role], white=white) if role == "post" else open_mask(files[role])
        _check_fit(Grid.of(part), grid, files[role], files["pre"])
        scene["valid"].values &= part["mask" if role == "valid" else "valid"].values
        if role != "valid":
            scene[role] = part["pre" if role == "post" else role].variable
    scene["mask"].values &= scene["valid"].values
    return scene


def _check_fit(part: Grid, whole: Grid, path: Path, other: Path) -> None:
    if part.shape != whole.shape:
        raise InputError(
            f"{path} is {part.width} x {part.height} pixels, but {other} is {whole.width} x "
            f"{whole.height}. A scene's images and mask must be of one size."
        )
    is_placed = part.crs and whole.crs
    if is_placed and not np.allclose(part.lonlat_bounds, whole.lonlat_bounds, 0, 2e-5):
        raise InputError(f"{path} is on other ground than {other}. Warp them to one grid.")


def _joined(scenes: list[xr.Dataset], same_ground: Iterable[Sequence[str]]) -> list[xr.Dataset]:
    """Give fires that overlap one name."""
    fires = DisjointSet(scene.attrs["fire"] for scene in scenes)
    placed = [scene for scene in scenes if scene.rio.crs]
    pairs = overlaps([Grid.of(scene).lonlat_bounds for scene in placed]).T
    for group in [*same_ground, *([placed[n].attrs["fire"] for n in pair] for pair in pairs)]:
        for fire in group:
            if fire not in fires:
                raise InputError(f"There is no fire {fire}; there are {', '.join(fires)}.")
            fires.merge(group[0], fire)
    return [s.assign_attrs(fire="+".join(sorted(fires.subset(s.attrs["fire"])))) for s in scenes]
