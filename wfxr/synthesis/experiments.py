"""The paper's experiments E1 to E6."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.errors import ModelError
from wfxr.io.sheets import write_csv
from wfxr.io.staging import LocalPath, write_file
from wfxr.scheduling import Progress
from wfxr.sources.folders import fingerprint
from wfxr.synthesis import metrics, plot, prompts
from wfxr.synthesis.colour import Palette
from wfxr.synthesis.diffusion import Diffusion
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import open_image, write_image
from wfxr.synthesis.writer import WRITER, ask, from_reply, panel

PALETTE_TILES = 40


class Experiment(NamedTuple):
    inpaints: bool
    matches_colours: bool
    prompts: tuple[str, ...] = ("P1", "P2", "P3")


EXPERIMENTS = {
    "E1": Experiment(inpaints=False, matches_colours=False),
    "E2": Experiment(inpaints=True, matches_colours=False),
    "E3": Experiment(inpaints=True, matches_colours=True),
    "E4": Experiment(inpaints=False, matches_colours=True),
    "E5": Experiment(inpaints=True, matches_colours=False, prompts=("VLM",)),
    "E6": Experiment(inpaints=False, matches_colours=False, prompts=("VLM",)),
}


def run_experiments(
    scenes: Imagery,
    diffusion: Diffusion,
    out: LocalPath,
    *,
    writer: str = WRITER,
    test_fires: Sequence[str] | None = None,
    per_bin: int = 2,
    seed: int = 0,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run E1 to E6 and return the paper's Table 2, under the reference rows.

    `out` gets that table, each tile's scores, Figures 1 and 2, a panel for each test tile, and
    the prompts and notes. The same call again goes on from the images that are in `out/cache`.

    Args:
        scenes: What `open_scenes` returns.
        diffusion: What `Diffusion.load` returns.
        out: A folder for these results alone; those of an earlier run are replaced.
        writer: The vision-language model, by hub name or folder.
        test_fires: By default, the third of the fires that fill the most bins of burn ratio.
            The palette and the writer's panel come from the others.
        per_bin: Test tiles from each fifth of the burn ratio.
        seed: For the tiles that are drawn, and the noise.
        progress: Called with the tiles done, and all tiles.
    """
    out, tiles = Path(out), scenes.with_post().tiles()
    others, test = tiles.split(test_fires) if test_fires else tiles.hold_out()
    examples, test = others.sample(PALETTE_TILES, seed=seed), test.stratified(per_bin, seed=seed)
    palette, notes = Palette.of(examples), [*examples.notes, *test.notes]
    wordings = {"P1": prompts.P1, "P2": prompts.P2, "P3": prompts.from_palette(palette)}
    reply = _reply(examples, writer, out / "cache")
    try:
        wordings["VLM"] = from_reply(reply, diffusion.tokenizer)
    except ModelError as error:
        notes.append(f"E5 and E6 were not run. {error}")
    wordings = {name: prompt.fitted(diffusion.tokenizer) for name, prompt in wordings.items()}
    settings = diffusion.settings
    stamp = tokenize(asdict(settings), _version(settings.controlnet), _version(settings.base))
    scores = []
    for number, tile in enumerate(test):
        if progress:
            progress(number, len(test))
        images = {}
        for experiment, (inpaint, match, names) in EXPERIMENTS.items():
            for name in filter(wordings.__contains__, names):
                generator = replace(diffusion, prompt=wordings[name], inpaint=inpaint)
                image = _generated(out / "cache", stamp, generator, tile, seed + number)
                image = palette.match(image, tile["mask"].values) if match else image
                images[f"{experiment} {name}"] = image
        scores.append(metrics.measure(tile, images, palette))
        shown = plot.experiment_panel(tile, metrics.references(tile, palette), images)
        shown.savefig(out / f"panel_S{number:02}.png")
    record = {
        "notes": notes,
        "settings": asdict(settings),
        "prompts": {name: asdict(prompt) for name, prompt in wordings.items()},
        "writer": {"model": writer, "reply": reply},
        "palette_fires": examples.fires,
        "test_tiles": test.table.to_dict("records"),
    }
    by_tile = pd.concat(scores)
    table = metrics.means(by_tile)
    write_csv(by_tile, out / "scores.csv", overwrite=True)
    write_csv(table.reset_index(), out / "table2.csv", overwrite=True)
    plot.distributions(by_tile).savefig(out / "figure1.png")
    plot.heatmap(table).savefig(out / "figure2.png")
    (out / "run.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    cuts = [f"{name}: {note}" for name, prompt in wordings.items() for note in prompt.notes]
    table.attrs["notes"] = notes + cuts
    return table


def _reply(examples: Imagery, writer: str, cache: Path) -> str:
    picture = panel(examples)
    path = cache / f"{tokenize(np.array(picture), _version(writer))}.txt"
    if not path.exists():
        write_file(path, ask(picture, writer).encode(), overwrite=True)
    picture.save(cache.parent / "writer_panel.png")
    return path.read_text(encoding="utf-8")


def _generated(
    cache: Path, stamp: str, generator: Diffusion, tile: xr.Dataset, seed: int
) -> np.ndarray:
    pre, mask, prompt = tile["pre"].values, tile["mask"].values, generator.prompt
    facts = stamp, prompt.text, prompt.negative, generator.inpaint, seed
    path = cache / f"{tokenize(facts, pre.tobytes(), mask.tobytes())}.png"
    if not path.exists():
        write_image(tile["pre"].copy(data=generator.paint(pre, mask, seed)), path, overwrite=True)
    return open_image(path)["pre"].values


def _version(weights: str) -> str | None:
    """A name for the weights, which changes when a folder of weights does."""
    return fingerprint(weights) if Path(weights).is_dir() else weights
