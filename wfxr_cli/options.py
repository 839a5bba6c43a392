"""What several commands share.

A command's options have the names of the Python arguments that they stand for, and `call` hands
them over.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar

import rich.console
import rich.progress
from typer import Context, Option
from typer.core import TyperCommand

Result = TypeVar("Result")


def _import_plugins(modules: list[str] | None) -> None:
    from wfxr.io.paths import reading

    for name in modules or ():
        sys.path.append(str(Path.cwd()))
        with reading(name):
            import_module(name.removesuffix(".py"))


Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
DateFormat = Annotated[str | None, Option(help="How FIRMS files spell dates, as in %d/%m/%Y.")]
Plugins = Annotated[
    list[str] | None,
    Option("--import", callback=_import_plugins, help="A module that registers an architecture."),
]
MaxSteps = Annotated[int | None, Option(min=1, help="Optimiser steps, in place of the size's own.")]
Size = StrEnum("Size", ["small", "paper"])
Seed = Annotated[int, Option(min=0, help="On a CPU, the same seed gives the same result.")]
Covariates = Annotated[
    list[str] | None,
    Option(
        "--covariate", metavar="NAME[:KIND]=FILE", help="A raster that the model reads. Repeatable."
    ),
]
Terrain = Annotated[str | None, Option(help="A raster of heights, for a model that reads them.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. By default, CUDA if any.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of text.")]
LastDay = Annotated[str | None, Option(help="The last UTC day to use, as YYYY-MM-DD.")]
BBox = Annotated[
    tuple[float, float, float, float] | None,
    Option(metavar="W S E N", help="The area, in degrees."),
]


class Command(TyperCommand):
    """Typer cannot repeat an option of two values, so `--ignition` is given each by itself."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for number, word in enumerate(args):
            is_latitude = number > 1 and args[number - 2] == "--ignition"
            words += ["--ignition"] * is_latitude + [word]
        return super().parse_args(ctx, words)


def call(function: Callable[..., Result], context: Context, /, **others: Any) -> Result:
    """Call a function with the command's options that have the names of its arguments.

    An option that was not given leaves the function's own default. `others` add to the options,
    or take their place. Paths and choices go among them, since their types in `context` depend
    on Typer's version.
    """
    arguments = inspect.signature(function).parameters
    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    return function(**{name: given[name] for name in arguments if name in given} | others)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    console = rich.console.Console(stderr=True)
    bar = rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal)
    with bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
