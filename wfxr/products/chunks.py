"""Write the chunks of a Zarr array of format 2 straight to its files."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from wfxr.cube.space.box import Box
from wfxr.cube.sparse import is_uniform
from wfxr.products.deflate import deflate, deflate_repeated
from wfxr.scan import Maps
from wfxr.scheduling import current_client, run_all

Files = dict[str, bytes]


@dataclass(frozen=True)
class StoredArray:
    filesystem: Any
    path: str
    chunks: tuple[int, ...]
    dtype: str
    codecs: tuple[Any, ...] = field(default=(), compare=False)  # in place of our quick deflate

    @classmethod
    def open(cls, filesystem: Any, path: str, codecs: tuple[Any, ...] = ()) -> StoredArray:
        layout = json.loads(filesystem.cat_file(f"{path}/.zarray"))
        return cls(filesystem, path, tuple(layout["chunks"]), layout["dtype"], codecs)

    @property
    def in_reach(self) -> bool:
        """Whether workers can write to it. A cluster's may not share the client's disk."""
        return not (isinstance(self.filesystem, LocalFileSystem) and current_client())

    def file(self, place: tuple[int, ...]) -> str:
        return f"{self.path}/{'.'.join(map(str, place))}"

    def files_of(self, shape: tuple[int, ...], box: Box) -> Iterator[tuple[tuple[int, ...], str]]:
        """Each step of a block, and its file."""
        row, col = box.top // self.chunks[-2], box.left // self.chunks[-1]
        return ((step, self.file((*step, row, col))) for step in np.ndindex(shape[:-2]))

    def encode(self, values: np.ndarray) -> bytes:
        """Every chunk is written, so that an absent one is known to be lost or not done."""
        if not self.codecs and is_uniform(values):
            pattern = np.array(values.flat[0], self.dtype).tobytes()
            return deflate_repeated(pattern, int(np.prod(self.chunks)))
        shape = self.chunks[-values.ndim :]
        if values.shape != shape:
            values = np.pad(values, [(0, a - b) for a, b in zip(shape, values.shape, strict=True)])
        content: Any = np.ascontiguousarray(values, self.dtype)
        for codec in self.codecs:
            content = codec.encode(content)
        return content if self.codecs else deflate(content)

    def put(self, files: Files) -> None:
        """Each whole or not at all."""
        for path, content in files.items():
            if isinstance(self.filesystem, LocalFileSystem):
                draft = f"{path}.{os.getpid()}-{threading.get_ident()}.partial"
                with open(draft, "wb") as file:  # noqa: PTH123  (a third of the cost)
                    file.write(content)
                os.replace(draft, path)  # noqa: PTH105
            else:
                self.filesystem.pipe_file(path, content)


def write_arrays(arrays: Mapping[StoredArray, da.Array], first_step: int = 0) -> list[str]:
    """One task for each chunk. Returns their files."""
    tasks, targets = [], {}
    for array, data in arrays.items():
        for index, block in np.ndenumerate(data.to_delayed(optimize_graph=False)):
            file = array.file((index[0] + first_step, *index[1:]))
            tasks.append(dask.delayed(partial(_write, array, array.in_reach, file))(block))
            targets[file] = array
    owners = list(targets.values())
    run_all(tasks, receive=lambda number, files: owners[number].put(files))
    return list(targets)


class ChunkWriter:
    """The chunks of some arrays, as a `Product`."""

    def __init__(self, arrays: Mapping[str, StoredArray], done: Collection[str]) -> None:
        self.first = next(iter(arrays.values()))
        self.make = partial(_write_block, dict(arrays), self.first.in_reach, frozenset(done))

    def receive(self, box: Box, share: Files) -> None:
        self.first.put(share)


def _write(array: StoredArray, in_reach: bool, file: str, values: np.ndarray) -> Files:
    """Returns what the client must write."""
    files = {file: array.encode(values)}
    if not in_reach:
        return files
    array.put(files)
    return {}


def _write_block(
    arrays: Mapping[str, StoredArray], in_reach: bool, done: Collection[str], maps: Maps, box: Box
) -> Files:
    left: Files = {}
    for name, array in arrays.items():
        for step, file in array.files_of(maps[name].shape, box):
            if file not in done:
                left |= _write(array, in_reach, file, maps[name][step])
    return left
