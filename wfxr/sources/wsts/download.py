"""Take fires out of WSTS's 48 GB zip by range requests, without the rest."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wfxr.errors import InputError, LateFeedError, OutputError
from wfxr.io.http import Client
from wfxr.io.paths import is_http, public_name, reading
from wfxr.io.staging import LocalPath, write_file
from wfxr.scheduling import Progress

WSTS_URL = "https://zenodo.org/records/8006177/files/WildfireSpreadTS.zip"
# Only such names are taken, and paths are built from their parts, so none can leave the folder.
MEMBER = re.compile(r"(?:\w+/)?(\d{4})/(fire_\w+)/(\d{4}-\d\d-\d\d\.tif)", re.ASCII)
MAX_IMAGE_BYTES = 2**28  # WSTS's are about 3 MB
REQUEST_BYTES, HEADER_BYTES = 2**26, 1024  # the most in one request, and before an image
TRIES, PATIENCE_S, SILENCE_S = 8, 900, 60  # long enough to wait out a rate limit


def fetch_wsts(
    folder: LocalPath,
    *,
    years: Sequence[int] = (),
    fires: Sequence[str | int] = (),
    url: str = WSTS_URL,
    progress: Progress | None = None,
) -> list[Path]:
    """Download WSTS, or some years or fires, into `folder/YEAR/fire_ID/`, and list the fires.

    Each image is checked against the zip's CRC-32. Those already there and right are kept, so
    the same call resumes.

    Args:
        folder: Where to put it.
        years: Only the fires of these years.
        fires: Only these fires, such as 25547912.
        url: The zip, or a mirror of it.
        progress: Is told the bytes done, and their total.

    Returns:
        Each fire's folder.

    Examples:
        >>> wfxr.fetch_wsts("wsts", years=[2021], url=mirror)[0].name
        'fire_1'
    """
    if not is_http(url):
        raise InputError(f"{public_name(url)}: not an http or https address.")
    root, names = Path(folder), [f"fire_{str(fire).removeprefix('fire_')}" for fire in fires]
    client = Client(patience_s=PATIENCE_S, total_s=math.inf, silence_s=SILENCE_S, tries=TRIES)
    with client:
        try:
            archive = zipfile.ZipFile(remote := _RemoteFile(client, url))
            wanted = _choose(archive, years, names, root)
            missing = [member for member in wanted if not _is_held(member, wanted[member], root)]
            total = sum(member.compress_size for member in wanted)
            done = total - sum(member.compress_size for member in missing)
            for members in _neighbours(missing):
                remote.prefetch(members[0].header_offset, _end(members[-1]))
                for member in members:
                    write_file(wanted[member], archive.read(member), overwrite=True)
                    done += member.compress_size
                    if progress:
                        progress(done, total)
        except (zipfile.BadZipFile, zlib.error) as error:
            name = public_name(url)
            raise InputError(f"{name}: the zip is damaged ({error}). Try again.") from None
    return sorted({path.parent for path in wanted.values()})


def _is_held(member: zipfile.ZipInfo, path: Path, root: Path) -> bool:
    """Whether an image is on disk already, and right."""
    if not path.resolve().is_relative_to(root.resolve()):
        raise OutputError(f"{path} is a link that leads out of {root}.")
    return path.is_file() and zlib.crc32(path.read_bytes()) == member.CRC


def _neighbours(members: list[zipfile.ZipInfo]) -> list[list[zipfile.ZipInfo]]:
    """Images that follow each other in the zip, in groups that one request can bring."""
    groups: list[list[zipfile.ZipInfo]] = []
    for member in sorted(members, key=lambda member: member.header_offset):
        follows = groups and member.header_offset <= _end(groups[-1][-1]) + HEADER_BYTES
        if follows and _end(member) - groups[-1][0].header_offset <= REQUEST_BYTES:
            groups[-1].append(member)
        else:
            groups.append([member])
    return groups


def _end(member: zipfile.ZipInfo) -> int:
    return member.header_offset + HEADER_BYTES + member.compress_size


def _choose(
    archive: zipfile.ZipFile, years: Sequence[int], fires: Sequence[str], root: Path
) -> dict[zipfile.ZipInfo, Path]:
    matches = {member: MEMBER.fullmatch(member.filename) for member in archive.infolist()}
    found = {member: match.groups() for member, match in matches.items() if match}
    known = sorted({int(year) for year, _, _ in found.values()})
    if not found or set(years) - set(known):
        raise InputError(f"The zip holds WSTS fires of the years {known}, not {list(years)}.")
    found = {m: parts for m, parts in found.items() if not years or int(parts[0]) in years}
    if absent := sorted(set(fires) - {fire for _, fire, _ in found.values()}):
        raise InputError(f"The zip has no {', '.join(absent)} in {list(years or known)}.")
    if huge := [m.filename for m in found if max(m.file_size, m.compress_size) > MAX_IMAGE_BYTES]:
        limit = f"{MAX_IMAGE_BYTES >> 20} MiB for one image"
        raise InputError(f"{huge[0]} is over the limit of {limit}.")
    return {m: Path(root, *parts) for m, parts in found.items() if not fires or parts[1] in fires}


class _RemoteFile(io.RawIOBase):
    """A file over HTTP, of which one range is held at a time."""

    def __init__(self, client: Client, url: str) -> None:
        self.client, self.url, self.position, self.start, self.held = client, url, 0, 0, b""
        with self._asking():
            self.size = client.size(url)

    def prefetch(self, start: int, stop: int) -> None:
        stop = min(stop, self.size)
        with self._asking():
            self.held = self.client.get(self.url, start, stop) if start < stop else b""
        self.start = start

    @contextmanager
    def _asking(self) -> Iterator[None]:
        with reading(self.url):
            try:
                yield
            except LateFeedError as error:
                raise LateFeedError(f"{error} Run the same command again to resume.") from None

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max((0, self.position, self.size)[whence] + offset, 0)
        return self.position

    def read(self, length: Any = -1) -> bytes:
        stop = self.size if length < 0 else min(self.position + length, self.size)
        if not self.start <= self.position <= stop <= self.start + len(self.held):
            self.prefetch(self.position, stop)
        piece = self.held[self.position - self.start : stop - self.start]
        self.position += len(piece)
        return piece
