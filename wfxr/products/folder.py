"""A folder of forecasts or outlooks, which never holds parts of two runs under the names of one.

A run's files are made ready in a hidden folder, with a plan. Then all that they replace is taken
away, before any of them is put in place; its STAC item, which lists them, comes last. If the job is
killed on the way, the next one carries out the rest of the plan. If an old file cannot be taken
away, as when QGIS holds it on Windows, the others are put back.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from wfxr.cube.results import ResultKind
from wfxr.errors import OutputError
from wfxr.io.paths import Source, locate, public_name
from wfxr.products.zarr_store import Draft

Item = dict[str, Any]


@dataclass(frozen=True)
class Folder:
    filesystem: Any
    path: str
    label: str
    stem: str  # `forecast` or `outlook`; the two kinds can share a folder

    @classmethod
    def at(cls, target: Source, kind: ResultKind) -> Folder:
        filesystem, path = locate(target)
        return cls(filesystem, path.rstrip("/"), public_name(target).rstrip("/"), kind.name)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def ready(self) -> str:
        return f"{self.path}/.{self.stem}.ready"

    @property
    def lock(self) -> str:
        return f"{self.path}/.{self.stem}.lock"

    @property
    def store(self) -> str:
        return f"{self.stem}.zarr"

    def draft(self, key: str) -> Draft:
        path = f"{self.path}/.{self.store}.{key}.partial"
        return Draft(
            self.filesystem, path, f"{self.path}/{self.store}", f"{self.label}/{self.store}"
        )

    def sizes(self) -> dict[str, int]:
        self.filesystem.invalidate_cache()
        with suppress(FileNotFoundError):
            entries = self.filesystem.ls(self.path, detail=True)
            return {entry["name"].rpartition("/")[2]: entry["size"] for entry in entries}
        return {}

    def items(self) -> dict[str, Item]:
        """The STAC items of earlier runs, by their files' names, which sort by date."""
        pattern = re.compile(rf"{self.stem}(_\d{{4}}-\d\d-\d\d)?\.json")
        paths = [f"{self.path}/{name}" for name in self.sizes() if pattern.fullmatch(name)]
        items = {}
        for path in paths:
            with suppress(ValueError, LookupError, TypeError):  # it is not ours
                if (
                    "wfxr:model"
                    in (item := json.loads(self.filesystem.cat_file(path)))["properties"]
                ):
                    items[path.rpartition("/")[2]] = item
        return items

    def finished_run(self, key: str) -> tuple[str, Item] | None:
        """The item of the run with this key, if its store and all its files are still there."""
        sizes = self.sizes()
        for name, item in self.items().items():
            assets = item["assets"]
            if item["properties"].get("wfxr:job") == key and self.store in assets:
                files = (
                    sizes.get(file) == assets[file]["wfxr:bytes"]
                    for file in assets.keys() - {self.store}
                )
                if (
                    all(files)
                    and self.draft(key).count(f"{self.path}/{self.store}")
                    == assets[self.store]["wfxr:files"]
                ):
                    return name, item
        return None

    def of_later_runs(self, item_name: str) -> set[str]:
        """Files that belong to runs for later days, which an earlier day's run leaves alone."""
        later = (item for name, item in self.items().items() if name > item_name)
        return {file for item in later for file in item["assets"]} - {self.store}

    def check_free(self, names: Sequence[str], *, overwrite: bool) -> None:
        self.draft("").check_target(overwrite=overwrite)
        for name in () if overwrite else sorted(self.sizes().keys() & names):
            raise OutputError(f"{self.label}/{name} exists. To replace it, pass --overwrite.")

    def publish(self, files: Mapping[str, Path], item_name: str, key: str) -> None:
        """`files` hold the item too. On a disk they lie in `ready` already."""
        items = self.items()
        own = items.pop(item_name, {"assets": {}})["assets"].keys() - self.of_later_runs(item_name)
        amended = []
        for name, item in items.items():
            if replaced := item["assets"].keys() & {self.store, *files}:
                item["assets"] = {k: v for k, v in item["assets"].items() if k not in replaced}
                self.filesystem.pipe_file(
                    f"{self.ready}/{name}", json.dumps(item, indent=2).encode()
                )
                amended.append(name)
        for name, file in () if self.is_local else files.items():
            self.filesystem.put_file(str(file), f"{self.ready}/{name}")
        new = sorted(files, key=item_name.__eq__)
        old = [item_name, *sorted({*own, *files} & self.sizes().keys() - {item_name}), self.store]
        self._keep_plan({"key": key, "amend": amended, "remove": old, "add": new})
        self.finish_publishing()

    def finish_publishing(self) -> None:
        """Carry out what is left of a plan, and clear away a run that never got as far as one."""
        filesystem = self.filesystem
        filesystem.invalidate_cache()
        with suppress(FileNotFoundError, json.JSONDecodeError):
            plan = json.loads(filesystem.cat_file(f"{self.ready}/plan.json"))
            self._carry_out(plan)
        if filesystem.exists(self.ready):
            filesystem.rm(self.ready, recursive=True)

    def _carry_out(self, plan: dict[str, Any]) -> None:
        for name in plan["remove"]:
            if name in self.sizes():
                try:
                    self._take_away(name)
                except PermissionError:
                    if not self.is_local:  # nothing can be put back, so the plan must stay
                        raise
                    self._give_up(plan["remove"])
                    raise OutputError(
                        f"{self.label}/{name} cannot be replaced, so the folder still holds the "
                        "last run. Close the program that has it open, and run this again."
                    ) from None
        for name in plan["amend"]:
            self._put_in_place(name)
        self._keep_plan(plan | {"remove": []})
        if self.filesystem.exists((draft := self.draft(plan["key"])).path):
            draft.publish()
        for name in plan["add"]:
            self._put_in_place(name)

    def _give_up(self, names: Sequence[str]) -> None:
        """Put back what was taken away, with the item last."""
        for name in reversed(names):
            if self.filesystem.exists(f"{self.ready}/old-{name}"):
                self._move(f"{self.ready}/old-{name}", f"{self.path}/{name}")
        self.filesystem.rm(self.ready, recursive=True)

    def _keep_plan(self, plan: dict[str, Any]) -> None:
        self.filesystem.pipe_file(f"{self.ready}/plan.next", json.dumps(plan).encode())
        self._move(f"{self.ready}/plan.next", f"{self.ready}/plan.json")

    def _take_away(self, name: str) -> None:
        if self.is_local:
            self._move(f"{self.path}/{name}", f"{self.ready}/old-{name}")
        elif name == self.store:
            self.draft("").withdraw()
        else:
            self.filesystem.rm_file(f"{self.path}/{name}")

    def _put_in_place(self, name: str) -> None:
        if self.filesystem.exists(f"{self.ready}/{name}"):
            self._move(f"{self.ready}/{name}", f"{self.path}/{name}")

    def _move(self, source: str, target: str) -> None:
        if self.is_local:
            Path(source).replace(target)
        else:
            self.filesystem.mv(source, target)
