"""Outputs appear whole or not at all, and replace an existing one only when asked.

Every file, Zarr store and folder of products is published by a `Transaction`:

1. The new outputs are made ready under hidden names.
2. All that they replace is taken away. If a file cannot be, as when QGIS holds it on Windows, the
   others are put back.
3. The new outputs are put in place, in order.

Nothing here needs fsspec. `wfxr.io.object_store` carries the same steps to an object store.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar, Self

from wfxr.errors import OutputError

LocalPath = str | os.PathLike[str]  # never a URL
ZARR_MARKERS = (".zgroup", "zarr.json")
DRAFT = ".partial"  # ends the name of what is still being written
HELD = ".held"  # ends the names of the files that a draft would open by, until it is published


@dataclass(frozen=True)
class Place:
    """A file or a folder on a disk, which need not exist."""

    path: str
    label: str  # its name in messages, without secrets
    filesystem: Any = None  # fsspec's, for libraries that read and write through one
    is_local: ClassVar[bool] = True

    def __truediv__(self, name: str) -> Self:
        path, label = posixpath.join(self.path, name), posixpath.join(self.label, name)
        return replace(self, path=path, label=label)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path), label=posixpath.dirname(self.label))

    def exists(self) -> bool:
        return Path(self.path).exists()

    def is_folder(self) -> bool:
        return Path(self.path).is_dir()

    def names(self) -> set[str]:
        """The names of what lies in this folder."""
        return {path.name for path in Path(self.path).iterdir()} if self.is_folder() else set()

    def files(self) -> set[str]:
        """The paths of the files in this folder, at any depth."""
        found = ((Path(folder).as_posix(), names) for folder, _, names in os.walk(self.path))
        return {f"{folder}/{name}" for folder, names in found for name in names}

    def read(self) -> bytes:
        return Path(self.path).read_bytes()

    def write(self, content: bytes) -> None:
        self.parent.make_folder()
        Path(self.path).write_bytes(content)

    def make_folder(self) -> None:
        Path(self.path).mkdir(parents=True, exist_ok=True)

    @contextmanager
    def filling(self, names: Collection[str]) -> Iterator[dict[str, Path]]:
        """Yield a local path to write to for each name. Afterwards the files lie in this folder."""
        self.make_folder()
        yield {name: Path(self.path, name) for name in names}
        for name in names:
            with Path(self.path, name).open("rb+") as file:
                os.fsync(file.fileno())  # some disks report that they are full only now

    def move_to(self, target: Place) -> None:
        for held in Path(self.path).glob(f".*{HELD}"):
            held.rename(held.with_suffix(""))
        Path(self.path).replace(target.path)

    def take_away(self, aside: Place) -> None:
        """Clear this place. A disk keeps what was there `aside`, so that it can be put back."""
        Path(self.path).replace(aside.path)

    def remove(self) -> None:
        if self.is_folder():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Transaction:
    """A change of some of a folder's outputs, of which readers never see old and new together."""

    folder: Place
    staging: Place  # a hidden folder in it, for new outputs, the plan, and what was taken away

    def commit(self, remove: list[str], add: dict[str, str]) -> None:
        """Take away the outputs named in `remove`, and then put those of `add` in place.

        `add` gives each one's draft, as a path within the folder. What a killed commit had done
        already is skipped, so to commit its `plan` again finishes it.
        """
        self._keep_plan(remove, add)
        self._take_away([self.folder / name for name in remove])
        self._keep_plan([], add)  # from here on, those names may be the new outputs'
        for name, draft in add.items():
            if (self.folder / draft).exists():
                (self.folder / draft).move_to(self.folder / name)
        self.discard()

    def plan(self) -> dict[str, Any]:
        """The arguments of a commit that was cut short, or nothing if there is none."""
        try:
            return json.loads((self.staging / "plan.json").read())
        except (FileNotFoundError, json.JSONDecodeError):
            return {}

    def discard(self) -> None:
        (self.staging / "plan.json").remove()
        self.staging.remove()

    def _keep_plan(self, remove: list[str], add: dict[str, str]) -> None:
        (self.staging / "plan.next").write(json.dumps({"remove": remove, "add": add}).encode())
        (self.staging / "plan.next").move_to(self.staging / "plan.json")

    def _take_away(self, outputs: list[Place]) -> None:
        aside = {output: self.staging / f"old-{output.name}" for output in outputs}
        try:
            for output in outputs:
                if output.exists():
                    output.take_away(aside[output])
        except PermissionError:
            if not self.folder.is_local:  # nothing can be put back, so the plan must stay
                raise
            for old in reversed(outputs):
                if aside[old].exists():
                    aside[old].move_to(old)
            self.discard()
            raise OutputError(
                f"{output.label} cannot be replaced, so the folder still holds the last run. "
                "Close the program that has it open, and run this again."
            ) from None


@contextmanager
def replacing(target: Place) -> Iterator[Place]:
    """Yield a hidden place to write one output to, which becomes `target` if all goes well."""
    # Not a temporary folder, whose private permissions its files would keep on Windows.
    staging = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}{DRAFT}"
    draft = staging / target.name
    try:
        staging.make_folder()
    except OSError as error:
        raise OutputError(f"{target.label} cannot be written: {error.strerror}.") from None
    try:
        yield draft
        if not (draft.is_folder() or target.is_folder()):
            draft.move_to(target)  # a file replaces another in one step, so no reader misses it
            staging.remove()
            return
    except BaseException:
        staging.remove()
        raise
    # If this fails, the staging folder stays, for it may hold the only copy.
    moves = {target.name: f"{staging.name}/{target.name}"}
    Transaction(target.parent, staging).commit([target.name], moves)


def check_replaceable(target: Place, *, overwrite: bool, markers: Collection[str] = ()) -> None:
    """Refuse to replace anything unasked, and any folder of the user's that is no Zarr store.

    With `markers`, the output is a folder that holds one of those files, and may take the place
    of an empty one.
    """
    names = {name for name in target.names() if not fnmatch(name, f".*{DRAFT}")}
    if not target.exists() or (markers and target.is_folder() and not names):
        return
    if (names or markers) and names.isdisjoint(markers or ZARR_MARKERS):
        what = "a Zarr store" if not markers or ".zgroup" in markers else "this command's folder"
        raise OutputError(f"{target.label} is not {what}, so it will not be replaced.")
    if not overwrite:
        advice = "To replace it, pass --overwrite (overwrite=True)."
        raise OutputError(f"{target.label} exists. {advice}")


def check_free(path: LocalPath, *, overwrite: bool, marker: str | None = None) -> Place:
    """Refuse a URL, and what `check_replaceable` refuses. Returns the place of the local path."""
    if re.match(r"\w{2,}:[/\\]", str(path)):
        raise OutputError(f"{Path(path).name} can be written to a local path only, not to a URL.")
    target = Place(Path(path).absolute().as_posix(), str(Path(path)))
    check_replaceable(target, overwrite=overwrite, markers=[marker] if marker else [])
    return target


@contextmanager
def staged(path: LocalPath, *, overwrite: bool, marker: str | None = None) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of `path` if all goes well."""
    with replacing(check_free(path, overwrite=overwrite, marker=marker)) as draft:
        yield Path(draft.path)


def write_file(path: LocalPath, content: bytes, *, overwrite: bool) -> None:
    """Write a file that appears whole or not at all."""
    with staged(path, overwrite=overwrite) as draft:
        draft.write_bytes(content)
