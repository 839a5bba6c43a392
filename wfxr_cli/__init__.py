"""The `wfxr` command: arguments in, one call, a summary out.

It is a package of its own, and imports wfxr only once a command runs, so that help comes at once.
"""

import io
import logging
import re
import sys
import traceback
import warnings
from importlib.metadata import metadata, version
from typing import Annotated

import typer

from wfxr_cli import forecasts, imagery, learning, options, process, records

COMMANDS: dict[str, list] = {
    "Forecast": [
        forecasts.demo,
        forecasts.outlook,
        forecasts.forecast,
        forecasts.info,
        forecasts.verify,
    ],
    "Train and compare": [learning.fetch, learning.convert, learning.train, learning.evaluate],
    "Monthly records and imagery": [records.impute, imagery.synthesize],
}
CRASH = 70  # the exit status for a fault in wfxr itself

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for title, commands in COMMANDS.items():
    for command in commands:
        app.command(cls=options.Command, rich_help_panel=title)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"wfxr {version('wfxr')}")
        raise typer.Exit


@app.callback(help=metadata("wfxr")["Summary"])
def _start(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only warnings.")] = False,
) -> None:
    # rasterio warns so of its own scratch arrays, and fails to silence it between threads.
    warnings.filterwarnings("ignore", "Dataset has no geotransform")
    log, handler = logging.getLogger("wfxr"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    context.call_on_close(lambda: log.removeHandler(handler))


def main() -> None:
    process.tune_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a town's letters
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except Exception as error:
        from wfxr.errors import WfxrError
        from wfxr.io.paths import scrub

        known = isinstance(error, WfxrError | OSError)
        text = f"wfxr: {error}" if known else traceback.format_exc()
        for argument in sys.argv[1:]:
            text = scrub(text, re.sub(r"^([^=/]*=)+", "", argument))  # as in --covariate=NAME=URL
        typer.echo(text, err=True)
        sys.exit(getattr(error, "exit_status", 1 if known else CRASH))
