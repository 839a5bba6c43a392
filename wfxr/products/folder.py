"""A folder of forecasts or outlooks, which never holds parts of two runs under the names of one.

Each run is one `Transaction`. Its STAC item, which lists its files, is taken away first and put in
place last. If a job is killed on the way, the next one finishes the transaction.
"""

from __future__ import annotations

import errno
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wfxr.cube.results import ResultKind
from wfxr.errors import WfxrError
from wfxr.io.lock import locked
from wfxr.io.object_store import place_at
from wfxr.io.paths import Source
from wfxr.io.staging import DRAFT, Place, Transaction, check_replaceable
from wfxr.products.zarr_store import STORE_MARKERS, Draft

Item = dict[str, Any]  # a STAC item


@dataclass(frozen=True)
class Folder:
    place: Place
    stem: str  # `forecast` or `outlook`; the two kinds can share a folder

    @classmethod
    def at(cls, target: Source, kind: ResultKind) -> Folder:
        return cls(place_at(target), kind.name)

    @property
    def store(self) -> Place:
        return self.place / f"{self.stem}.zarr"

    @property
    def transaction(self) -> Transaction:
        return Transaction(self.place, self.place / f".{self.stem}.ready")

    def draft(self, key: str) -> Draft:
        return Draft(self.place / f".{self.store.name}.{key}{DRAFT}", self.store.label)

    def items(self) -> dict[str, Item]:
        """The STAC items of earlier runs, by their files' names, which sort by date."""
        pattern, items = re.compile(rf"{self.stem}(_\d{{4}}-\d\d-\d\d)?\.json"), {}
        for name in filter(pattern.fullmatch, sorted(self.place.names())):
            with suppress(ValueError, LookupError, TypeError):  # it is not ours
                item = json.loads((self.place / name).read())
                if "wfxr:model" in item["properties"]:
                    items[name] = item
        return items

    def finished_run(self, key: str) -> Item | None:
        """The item of the run with this key, if its store and all its files are still there."""
        for item in self.items().values():
            assets = item["assets"]
            is_same = item["properties"].get("wfxr:job") == key and self.store.name in assets
            if is_same and all(self._is_whole(name, assets[name]) for name in assets):
                return item
        return None

    def of_later_runs(self, item_name: str) -> set[str]:
        """The files of runs for later days, which an earlier day's run leaves alone."""
        later = (item for name, item in self.items().items() if name > item_name)
        return {file for item in later for file in item["assets"]} - {self.store.name}

    def check_free(self, names: Sequence[str], *, overwrite: bool) -> None:
        check_replaceable(self.store, overwrite=overwrite, markers=STORE_MARKERS)
        for name in sorted(self.place.names().intersection(names)):
            check_replaceable(self.place / name, overwrite=overwrite)

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        """Hold the lock, and finish what a killed job was publishing. Yields the lock's check.

        A folder that this made is removed if nothing comes of the job.
        """
        is_new = self.place.is_local and not self.place.exists()
        try:
            with locked(self.place, self.stem, self.place.label) as check_lock:
                plan = self.transaction.plan()
                if "key" in plan:  # the format of release 0.4.0
                    self._commit(plan["key"], plan["remove"], plan["amend"], plan["add"])
                elif plan:
                    self.transaction.commit(**plan)
                self.transaction.discard()
                yield check_lock
        finally:
            if is_new:
                with suppress(OSError):
                    Path(self.place.path).rmdir()

    @contextmanager
    def drafting(self, key: str) -> Iterator[None]:
        """Remove the drafts that killed jobs left for other keys, and clear up after a failure.

        Bad input or a full disk leaves nothing behind. Any other end keeps the draft to resume.
        """
        draft = self.draft(key).place
        for name in self.place.names() - {draft.name}:
            if name.startswith(f".{self.store.name}.") and name.endswith(DRAFT):
                (self.place / name).remove()
        try:
            yield
        except Exception as error:
            if not self.transaction.plan():
                self.transaction.discard()
                if isinstance(error, WfxrError) or getattr(error, "errno", None) == errno.ENOSPC:
                    draft.remove()
            raise

    def publish(self, key: str, item: Item, lasting: Sequence[str] = ()) -> None:
        """Put a run in place of what it replaces. Its files lie in the staging folder.

        The items of other runs lose their links to what is replaced. The `lasting` files are in
        no item, so a later run that lacks them leaves them alone.
        """
        name, others = file_of(item), self.items()
        replaced = others.pop(name, item)["assets"].keys() - self.of_later_runs(name)
        amended = {}
        for file, other in others.items():
            kept = {k: asset for k, asset in other["assets"].items() if k not in item["assets"]}
            if kept != other["assets"]:
                amended[file] = other | {"assets": kept}
        for file, content in (amended | {name: item}).items():
            (self.transaction.staging / file).write(json.dumps(content, indent=2).encode())
        files = [file for file in item["assets"] if file != self.store.name]
        remove = [name, *sorted({*replaced, *files} - {self.store.name}), self.store.name]
        self._commit(key, remove, [*amended, *lasting], [*files, name])

    def _commit(self, key: str, remove: list[str], amended: list[str], files: list[str]) -> None:
        staging = self.transaction.staging.name
        add = {name: f"{staging}/{name}" for name in amended}
        add[self.store.name] = self.draft(key).place.name
        self.transaction.commit(remove, add | {name: f"{staging}/{name}" for name in files})

    def _is_whole(self, name: str, asset: dict[str, Any]) -> bool:
        """Whether a store still has its number of files, or a file its size."""
        place = self.place / name
        if place == self.store:
            return Draft(place, place.label).count() == asset["wfxr:files"]
        return place.exists() and place.filesystem.size(place.path) == asset["wfxr:bytes"]


def file_of(item: Item) -> str:
    return f"{item['id']}.json"
