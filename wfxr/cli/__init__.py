"""The `wfxr` command: arguments in, one call, a summary out."""

import sys
import warnings

import typer
from rasterio.errors import NotGeoreferencedWarning

import wfxr
from wfxr.cli import forecasts, imagery, learning, records
from wfxr.errors import WfxrError

COMMANDS: dict[str, list] = {
    "Forecast": [forecasts.demo, forecasts.info, forecasts.forecast, forecasts.verify],
    "Train and compare": [learning.fetch, learning.convert, learning.train, learning.evaluate],
    "Monthly records and imagery": [records.impute, imagery.synthesize],
}

app = typer.Typer(
    help=wfxr.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for title, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=title)(command)


def main() -> None:
    # rasterio raises this of its own scratch arrays, and fails to silence it between threads.
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    try:
        app()
    except (WfxrError, OSError) as error:
        typer.echo(f"wfxr: {error}", err=True)
        sys.exit(1)
