"""Paths and URLs: fetching their bytes, and naming them without their secrets."""

import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from typing import IO, Any

import aiohttp
import fsspec

from wfxr.errors import InputError, OutputError, WfxrError

Source = str | os.PathLike[str]
OUR_PRODUCTS = re.compile(r"(^|/)\.?forecast(\.zarr|_\d{4}-\d\d-\d\d\.)")
TIMEOUT = aiohttp.ClientTimeout(sock_connect=20, sock_read=30)  # seconds of silence
MAX_BYTES = 2 * 1024**3  # unpacked; a year of VIIRS over the whole world is 1.7 GB


def public_name(source: Source) -> str:
    """The source without its password, query, or any key in its path, such as FIRMS's."""
    text = os.fspath(source)
    if "://" not in text:
        return text
    scheme, _, rest = text.rpartition("::")[2].partition("://")
    rest = re.sub(r"^[^/@]*(:(?!\d+(/|$))[^@]*)?@", "", rest, count=1).partition("?")[0]
    if scheme.startswith("http"):
        rest = re.sub(r"(/api/\w+/\w+/)[^/]+", r"\1***", rest.partition("#")[0])
        rest = re.sub(r"(?<=/)(?=[^/]*\d)[\w-]{20,}(?=/|$)", "***", rest)
    return f"{scheme}://{rest}"


def scrub(text: str, source: Source) -> str:
    """Remove from a server's or a library's words whatever `public_name` withholds."""
    public = public_name(source)
    for word in re.findall(r"[\w.~%+-]{6,}", os.fspath(source)):
        text = text if word in public else text.replace(word, "***")
    return text


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turn a failure to read into one message that names the source and the cause."""
    name = public_name(source)
    try:
        yield
    except WfxrError as error:
        raise InputError(scrub(f"{name}: {error}", source)) from None
    except FileNotFoundError:
        cause = (
            "cannot be reached, or does not exist" if "://" in name else "no such file or folder"
        )
        raise InputError(f"{name}: {cause}.") from None
    except (EOFError, zlib.error, LZMAError, zipfile.BadZipFile):
        raise InputError(f"{name}: the file is cut off or damaged. Download it again.") from None
    except aiohttp.ClientResponseError as error:
        raise InputError(f"{name}: the server answered with HTTP {error.status}.") from None
    except (OSError, ValueError, ImportError, aiohttp.ClientError) as error:
        raise InputError(scrub(f"{name}: cannot be read: {error}", source)) from None


def suffix_of(source: Source) -> str:
    """The lower-case ending that tells the format, with any compression taken off."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", public_name(source).lower().rstrip("/"))
    return "".join(re.findall(r"\.\w+$", name))


def fingerprint(source: Source) -> str | None:
    """A digest of the sizes and times or checksums of all files under a path or URL, bar a
    forecast's products. None if they cannot be listed.
    """
    with reading(source):
        filesystem, path = fsspec.url_to_fs(os.fspath(source))
        filesystem.invalidate_cache()
        files = filesystem.find(path, detail=True)
    stamps = ("size", "mtime", "created", "ETag", "etag", "LastModified", "updated")
    facts = sorted(
        (name, [info.get(key) for key in stamps])
        for name, info in files.items()
        if not OUR_PRODUCTS.search(name.removeprefix(path))
    )
    dated = facts and all(any(values[1:]) for _, values in facts)
    return hashlib.sha256(repr(facts).encode()).hexdigest() if dated else None


def locate(target: Source) -> tuple[Any, str]:
    """The filesystem and path of a place to write to."""
    try:
        return fsspec.url_to_fs(os.fspath(target))
    except (ValueError, ImportError) as error:
        raise OutputError(f"{public_name(target)} cannot be written: {error}") from None


def read_bytes(source: Source) -> bytes:
    """The content of a file or URL, decompressed if its name says that it is compressed."""
    ending = public_name(source).lower().rpartition(".")[2]
    compression = {"gz": "gzip", "bz2": "bz2", "xz": "xz"}.get(ending)
    filesystem, path = fsspec.url_to_fs(os.fspath(source))
    # Streaming asks once and needs no range requests, which FIRMS's API does not serve.
    streamed = {"block_size": 0} if "http" in filesystem.protocol else {}
    with filesystem.open(path, compression=compression, **streamed) as file:
        return read_limited(file)


def read_limited(file: IO[bytes]) -> bytes:
    content = bytearray()
    while piece := file.read(2**24):
        content += piece
        _check_size(len(content))
    return bytes(content)


def open_zip(content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    _check_size(sum(member.file_size for member in archive.infolist()))
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError("it is locked with a password. Unpack it first.")
    return archive


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it unpacks to over {MAX_BYTES // 2**30} GiB. Split it by area.")
