"""One transaction publishes files, stores and folders, on a disk or an object store."""

import itertools
import uuid
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from wfxr.errors import OutputError
from wfxr.io.object_store import place_at
from wfxr.io.staging import Transaction, staged

OLD = {"item": b"old", "gone": b"old", "a.zarr/.zmetadata": b"old", "a.zarr/v/1": b"old"}
NEW = {"a.zarr/.zgroup": b"new", "a.zarr/.zmetadata": b"new", "a.zarr/v/0": b"new", "item": b"new"}


class Killed(BaseException):
    pass


def visible(folder):
    names = (file.removeprefix(f"{folder.path}/") for file in folder.files())
    return {name: (folder / name).read() for name in names if not name.startswith(".")}


def kill_after(patch, steps):
    """Let so many files be moved, copied or removed, and then no more."""
    left = iter(range(steps))

    def dying(step):
        def call(*arguments, **options):
            if next(left, None) is None:
                raise Killed
            return step(*arguments, **options)

        return call

    for owner, name in [
        (Path, "replace"),
        (Path, "rename"),
        (MemoryFileSystem, "cp_file"),
        (MemoryFileSystem, "rm_file"),
    ]:
        patch.setattr(owner, name, dying(getattr(owner, name)))


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_kill_at_any_step_mixes_nothing_and_the_plan_finishes_it(tmp_path, monkeypatch, on_disk):
    root = tmp_path if on_disk else f"memory://{uuid.uuid4().hex}"
    for steps in itertools.count():
        folder = place_at(f"{root}/{steps}")
        transaction = Transaction(folder, folder / ".ready")
        for name, content in OLD.items():
            (folder / name).write(content)
        for name, content in NEW.items():
            (transaction.staging / (name + ".held" * ("/.z" in name))).write(content)
        add = {name: f".ready/{name}" for name in ("a.zarr", "item")}
        try:
            with monkeypatch.context() as patch:
                kill_after(patch, steps)
                transaction.commit(["item", "gone", "a.zarr"], add)
            break
        except Killed:
            found = visible(folder)
        assert len(set(found.values())) <= 1
        if "item" in found:
            assert found in (OLD, NEW)
        if "a.zarr/.zmetadata" in found:
            assert {"a.zarr/v/0", "a.zarr/v/1"} & found.keys()
        if plan := transaction.plan():
            transaction.commit(**plan)
            assert visible(folder) == NEW and folder.names() == {"a.zarr", "item"}
        else:
            assert found in (OLD, NEW)
    assert steps > 5 and visible(folder) == NEW
    if not on_disk:
        fsspec.filesystem("memory").rm(root, recursive=True)


def test_a_file_that_is_replaced_is_never_missing(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("old")
    with monkeypatch.context() as patch:
        kill_after(patch, 1)
        with staged(path, overwrite=True) as draft:
            draft.write_text("new")
    assert path.read_text() == "new" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["thesis.txt", "thesis.partial"])
@pytest.mark.parametrize("marker", [None, "index.csv"])
def test_a_folder_of_the_users_stays(tmp_path, name, marker):
    (tmp_path / name).write_text("years of work")
    with (
        pytest.raises(OutputError, match="will not be replaced"),
        staged(tmp_path, overwrite=True, marker=marker),
    ):
        pass
    assert (tmp_path / name).exists()
