"""Publishing on an object store, which has no folders and cannot rename."""

import posixpath
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from wfxr.io.paths import Source, locate, make_folder, public_name
from wfxr.io.staging import HELD, ZARR_MARKERS, Place


def place_at(target: Source) -> Place:
    """The place that a path or a URL names."""
    filesystem, path = locate(target)
    kind = Place if isinstance(filesystem, LocalFileSystem) else ObjectPlace
    return kind(path.rstrip("/") or "/", public_name(target).rstrip("/"), filesystem)


class ObjectPlace(Place):
    """An object, or all the objects under a prefix. Listings are never taken from a cache."""

    is_local = False

    def exists(self) -> bool:
        self.filesystem.invalidate_cache()
        return self.filesystem.exists(self.path)

    def is_folder(self) -> bool:
        self.filesystem.invalidate_cache()
        return self.filesystem.isdir(self.path)

    def names(self) -> set[str]:
        entries = self.filesystem.ls(self.path, detail=False) if self.is_folder() else ()
        return set(map(posixpath.basename, entries))

    def files(self) -> set[str]:
        self.filesystem.invalidate_cache()
        return set(self.filesystem.find(self.path))

    def read(self) -> bytes:
        return self.filesystem.cat_file(self.path)

    def write(self, content: bytes) -> None:
        self.parent.make_folder()
        self.filesystem.pipe_file(self.path, content)

    def make_folder(self) -> None:
        make_folder(self.filesystem, self.path)

    @contextmanager
    def filling(self, names: Collection[str]) -> Iterator[dict[str, Path]]:
        self.make_folder()
        with tempfile.TemporaryDirectory() as scratch:
            yield {name: Path(scratch, name) for name in names}
            for name in names:
                self.filesystem.put_file(f"{scratch}/{name}", (self / name).path)

    def move_to(self, target: Place) -> None:
        """Copy and remove. A store gets its held files last, so it opens only once it is whole."""
        files = self.files()
        held = sorted(file for file in files if file.endswith(HELD))
        batches = [sorted(files.difference(held)), *([file] for file in held)]
        for batch in filter(None, batches):
            ends = [file.removeprefix(self.path).removesuffix(HELD) for file in batch]
            self.filesystem.copy(batch, [target.path + end for end in ends])
        self.remove()

    def take_away(self, aside: Place) -> None:
        """Remove it. A store is closed first, and its attributes stay, to mark it as a store."""
        for name in (".zmetadata", *ZARR_MARKERS) if self.is_folder() else ():
            (self / name).remove()
        if files := self.files() - {f"{self.path}/.zattrs"}:
            self.filesystem.rm(sorted(files))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm(self.path, recursive=True)
