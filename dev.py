"""Set up .venv from pinned versions, then run the demo, the tests, the linters or the docs.

python3 dev.py demo | test | lint | docs [arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": ("", [["wfxr", "demo"]]),
    "test": ("[dev]", [["pytest"]]),
    "lint": (
        "[dev]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
    "docs": ("[dev]", [["mkdocs", "build", "--strict"]]),
}


def run(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def set_up(extras):
    pins = "".join((ROOT / name).read_text() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ROOT / ".venv" / f"installed{extras}"
    if not (stamp.exists() and stamp.read_text() == pins):
        if not any(PROGRAMS.glob("pip*")):  # remaking it under another Python would break it
            venv.create(ROOT / ".venv", with_pip=True)
        wanted = "-c", "constraints.txt", "-e", f".{extras}"
        run("python", "-m", "pip", "install", "--no-compile", *wanted)
        # pip would compile on one core, and the packages' own tests too. A file that fails is
        # none that gets imported.
        options = "-qq", "-j", "0", "-x", "site-packages.*[/]tests?[/]"
        subprocess.call([PROGRAMS / "python", "-m", "compileall", *options, ROOT / ".venv"])
        stamp.write_text(pins)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("wfxr needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    set_up(extras)
    for command in commands:
        run(*command, *sys.argv[2:])
