"""The command for burn-scar imagery."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from wfxr_cli.options import MaxSteps, Overwrite, Seed, call, progress_bar

PATTERN_HELP = "How these files' paths end, as in {fire}/before/{tile}.png."
Pattern = Annotated[str | None, Option(help=PATTERN_HELP, rich_help_panel="Files")]


def _diffusion(text: str) -> Any:
    return Option(help=text, rich_help_panel="Diffusion")


def synthesize(
    context: Context,
    data: Annotated[Path, Argument(help="Folders of pre.png, mask.png and post.png, or GeoTIFFs.")],
    out: Annotated[Path, Option(help="A folder for the tiles, scores and pictures.")],
    generator: Annotated[
        str,
        Option(
            help="small, trained on your tiles; colour; bundled; a painter's file; or the "
            "paper's inpaint or mask-only, which download weights."
        ),
    ] = "small",
    moved: Annotated[int, Option(min=0, help="More tiles, with scars moved to other ground.")] = 0,
    same_ground: Annotated[
        list[str] | None, Option(metavar="FIRE,FIRE", help="Fires that overlap. Repeatable.")
    ] = None,
    white: Annotated[float | None, Option(min=0, help="For images that are not 8-bit.")] = None,
    max_steps: MaxSteps = None,
    seed: Seed = 0,
    pre: Pattern = None,
    mask: Pattern = None,
    post: Pattern = None,
    valid: Pattern = None,
    prompt: Annotated[str, _diffusion("P1, P2, P3, VLM, or your own words.")] = "P2",
    controlnet: Annotated[str | None, _diffusion("A hub name or folder, for EarthSynth.")] = None,
    base: Annotated[str | None, _diffusion("The same, for Stable Diffusion 1.5.")] = None,
    writer: Annotated[str | None, _diffusion("The same, for the prompt writer.")] = None,
    foreground: Annotated[int | None, _diffusion("The scar's value in the control image.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Paint burn scars onto pre-fire images, as labelled tiles to train on."""
    from wfxr.synthesis import DiffusionSettings, job, open_scenes

    given = {"pre": pre, "mask": mask, "post": post, "valid": valid}
    patterns = {role: pattern for role, pattern in given.items() if pattern is not None}
    groups = [group.split(",") for group in same_ground or ()]
    scenes = open_scenes(data, patterns, same_ground=groups, white=white)
    choice = call(job.Choice, context, diffusion=call(DiffusionSettings, context))
    with progress_bar("Training and painting") as bar:
        lines = job.synthesize(scenes, out, choice, moved=moved, overwrite=overwrite, progress=bar)
    typer.echo("\n".join(lines))
