"""From a folder of scenes to a folder of synthetic tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from wfxr.errors import InputError, OutputError, check_choice
from wfxr.io.sheets import write_csv
from wfxr.io.staging import LocalPath, check_free, staged
from wfxr.scheduling import Progress
from wfxr.synthesis import metrics, painter, plot, prompts
from wfxr.synthesis.colour import ColourTransfer, Palette
from wfxr.synthesis.diffusion import Diffusion, DiffusionSettings
from wfxr.synthesis.folders import INDEX, write_scene
from wfxr.synthesis.imagery import Imagery, moved_scars
from wfxr.synthesis.painter import Painter
from wfxr.synthesis.painting import Generator, paint
from wfxr.synthesis.writer import WRITER, ask, from_reply, panel

Maker = Callable[[Imagery], Generator]
OUTPUTS = {INDEX, "tiles", "synthetic.png", "painter.safetensors", "scores.csv", "held_out.png"}
TILES_SHOWN = 6  # in the picture
TILES_SCORED = 200  # at most


@dataclass(frozen=True)
class Choice:
    """A generator as the command line names it."""

    generator: str = "small"  # or colour, inpaint, mask-only, bundled, or a painter's file
    prompt: str = "P2"  # or P1, P3, VLM, or a text
    diffusion: DiffusionSettings = DiffusionSettings()  # noqa: RUF009
    writer: str = WRITER
    max_steps: int | None = None
    seed: int = 0

    def maker(self) -> Maker:
        """How to make it from real tiles. Weights are loaded once, now."""
        if len(self.prompt) <= len("VLM"):  # too short for a text, so it is meant as a name
            check_choice("prompt", self.prompt.upper(), ("P1", "P2", "P3", "VLM"))
        if self.generator == "small":
            return lambda tiles: painter.train(tiles, max_steps=self.max_steps, seed=self.seed)
        if self.generator == "colour":
            return lambda tiles: ColourTransfer(Palette.of(tiles))
        if self.generator in ("inpaint", "mask-only"):
            loaded = replace(Diffusion.load(self.diffusion), inpaint=self.generator == "inpaint")
            return lambda tiles: replace(loaded, prompt=self._prompt(tiles, loaded))
        if self.generator != "bundled" and not self.generator.endswith(".safetensors"):
            raise InputError(
                "The generator is small, colour, inpaint, mask-only, bundled or a painter's "
                f".safetensors file, not {self.generator!r}."
            )
        saved = Painter.load(painter.BUNDLED if self.generator == "bundled" else self.generator)
        return lambda _: saved

    def _prompt(self, tiles: Imagery, diffusion: Diffusion) -> prompts.Prompt:
        match self.prompt.upper():
            case "P3":
                prompt = prompts.from_palette(Palette.of(tiles))
            case "VLM":
                prompt = from_reply(ask(panel(tiles), self.writer), diffusion.tokenizer)
            case name:
                prompt = {"P1": prompts.P1, "P2": prompts.P2}.get(name, prompts.Prompt(self.prompt))
        return prompt.fitted(diffusion.tokenizer)


def synthesize(
    scenes: Imagery,
    out: LocalPath,
    choice: Choice,
    *,
    moved: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[str]:
    """Paint every tile, and `moved` more on other ground. Return a summary.

    The generator is first made without a third of the fires, to be scored on those.
    """
    check_free(out, overwrite=overwrite, marker=INDEX)
    if foreign := {path.name for path in Path(out).glob("[!.]*")} - OUTPUTS:
        raise OutputError(f"{out} also holds {min(foreign)}, so it will not be replaced.")
    tiles, lines = scenes.tiles(), []
    if choice.generator == "small" and not tiles.with_post():
        choice = replace(choice, generator="bundled")
        lines += ["There are no post-fire images to learn from, so the bundled painter is used."]
    make = choice.maker()
    with staged(out, overwrite=overwrite, marker=INDEX) as folder:
        folder.mkdir()
        lines += _test(tiles.with_post(), make, folder)
        generator = make(tiles)
        lines += generator.prompt.notes if isinstance(generator, Diffusion) else []
        if isinstance(generator, Painter):
            generator.save(folder / "painter.safetensors")
        wanted = Imagery([*tiles, *moved_scars(scenes, tiles, moved, seed=choice.seed)])
        rows = []
        for number, tile in enumerate(wanted):
            if progress:
                progress(number, len(wanted))
            painted = paint(tile, generator, seed=choice.seed + number)
            write_scene(painted, folder / "tiles" / tile.attrs["name"])
            if number % -(-len(wanted) // TILES_SHOWN) == 0:
                names = {"pre": "pre-fire", "mask": "mask", "post": "synthetic"}
                rows.append({title: painted[name].values for name, title in names.items()})
        plot.gallery(rows, f"Painted by {generator.name}").savefig(folder / "synthetic.png")
        index = wanted.table.drop(columns="has_post").assign(generator=generator.name)
        write_csv(index, folder / INDEX, overwrite=False)
    return [*lines, f"Wrote {len(wanted)} synthetic tiles, painted by {generator.name}, to {out}."]


def _test(real: Imagery, make: Maker, folder: Path) -> list[str]:
    if len(real.fires) < 2:
        return ["Not scored: that needs post-fire images of two fires on different ground."]
    others, test = real.hold_out()
    generator, palette, test = make(others), Palette.of(others), test.sample(TILES_SCORED)
    known = generator.trained_on.get("fires", ()) if isinstance(generator, Painter) else ()
    # Fires that share ground have one name, which joins theirs with "+".
    if seen := set("+".join(known).split("+")) & set("+".join(test.fires).split("+")):
        return [f"Not scored: the painter was trained on {', '.join(sorted(seen))}."]
    table = metrics.score(test, [generator], palette)
    write_csv(table.reset_index(), folder / "scores.csv", overwrite=False)
    rows = []
    for tile in test.stratified(1):
        mask = tile["mask"].values
        painted = generator.paint(tile["pre"].values, mask)
        rows.append({"mask": mask, **metrics.references(tile, palette), generator.name: painted})
    plot.gallery(rows, "Fires that the generator did not see").savefig(folder / "held_out.png")
    tiles = "simulated tiles" if real.simulated else "tiles"
    title = f"On {len(test)} {tiles} of {', '.join(test.fires)}, held out:"
    lines = [title, table.round(2).rename_axis(None).to_string()]
    lines += ["Judge by scar_mae, lower being better: black paint wins the paper's metrics."]
    if not real[0].rio.crs:
        advice = "If any of the fires overlap, pass --same-ground."
        lines.append(f"PNGs do not say where they lie. {advice}")
    return lines
