"""Paths and URLs: fetching their bytes, and naming them without their secrets."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from lzma import LZMAError
from typing import IO, Any

import aiohttp
import fsspec
import platformdirs
from fsspec.compression import compr

from wfxr.errors import InputError, LateFeedError, OutputError, WfxrError
from wfxr.io.http import Client
from wfxr.io.staging import ZARR_MARKERS

Source = str | os.PathLike[str]
WRITERS = ("aiohttp", "botocore", "pyogrio", "rasterio", "tifffile")  # with errors of their own
MAX_BYTES = 2 * 1024**3  # of one file, unpacked


def public_name(source: Source) -> str:
    """The source without its password, query, or any key in its path, such as FIRMS's."""
    text = os.fspath(source)
    inner = re.split(r"::(?=\w+://)", text)[-1]
    if not (url := re.match(r"(\w+)://(.*)|([a-z]\w+):/(.*)", inner, re.S)):
        return text
    scheme, rest = url[1] or url[3], url[2] or url[4] or ""  # `Path` merges the slashes
    if scheme.lower() not in fsspec.available_protocols():  # such as a stray URL of --notify
        return f"{scheme}://***"
    # A user's name may hold an @, and a password an @ or a slash.
    rest = re.sub(r"^([^/?]*@)?([^/:]*:(?!\d+([/?]|$))[^@]*@([^/?]*@)?)?", "", rest)
    rest = rest.partition("?")[0]
    if scheme.lower().startswith("http"):
        rest = re.sub(r"(/api/\w+/\w+/)[^/]+", r"\1***", rest.partition("#")[0])
        rest = re.sub(r"(?<=/)(?=[^/]*\d)[\w-]{20,}(?=/|$)", "***", rest)
    return f"{scheme}://{rest}"


def scrub(text: str, source: Source) -> str:
    """Remove from a server's or a library's words whatever `public_name` withholds."""
    given, public = os.fspath(source), public_name(source)
    if given == public:
        return text
    text = text.replace(given, public).replace(given.replace("://", ":/"), public)
    for word in re.findall(r"[\w.~%+-]{6,}", given):
        text = text if word in public else text.replace(word, "***")
    return text


def blame(source: Source, cause: object) -> str:
    """A message that names the source and a cause, without the source's secrets."""
    return scrub(f"{public_name(source)}: {cause}", source)


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turn a failure to read into one message that names the source and the cause."""
    name = public_name(source)
    try:
        yield
    except WfxrError as error:
        kind = LateFeedError if isinstance(error, LateFeedError) else InputError
        raise kind(blame(source, error)) from None
    except FileNotFoundError:
        if "://" in name:
            raise InputError(f"{name}: cannot be reached, or does not exist.") from None
        raise InputError(f"{name}: no such file or folder.") from None
    except (EOFError, zlib.error, LZMAError, zipfile.BadZipFile):
        raise InputError(f"{name}: the file is cut off or damaged. Download it again.") from None
    except aiohttp.ClientResponseError as error:
        raise InputError(f"{name}: the server answered with HTTP {error.status}.") from None
    except TimeoutError:
        raise LateFeedError(f"{name}: the server did not answer in time.") from None
    except (OSError, ValueError, ImportError, aiohttp.ClientError) as error:
        raise InputError(blame(source, f"cannot be read: {error}")) from None


@contextmanager
def writing(target: Source) -> Iterator[None]:
    """Turn a failure to write into one message that names the target and the cause."""
    try:
        yield
    except WfxrError:
        raise
    except Exception as error:
        if not (isinstance(error, OSError) or type(error).__module__.startswith(WRITERS)):
            raise
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        message = f"{public_name(target)} cannot be written: {cause}."
        raise OutputError(scrub(message, target)) from None


def suffix_of(source: Source) -> str:
    """The lower-case ending that tells the format, with any compression taken off."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", public_name(source).lower().rstrip("/"))
    return "".join(re.findall(r"\.\w+$", name))


def is_http(source: Source) -> bool:
    return os.fspath(source).startswith(("http://", "https://"))


def is_zarr(source: Source) -> bool:
    if (suffix := suffix_of(source)) == ".zarr" or str(source).startswith("http"):
        return suffix == ".zarr"
    with reading(source):
        filesystem, path = fsspec.url_to_fs(os.fspath(source))
        return any(filesystem.exists(f"{path}/{marker}") for marker in ZARR_MARKERS)


def locate(target: Source) -> tuple[Any, str]:
    """The filesystem and path of a place to write to."""
    name = public_name(target)
    if name.lower().startswith(("http://", "https://")):
        raise OutputError(f"{name} cannot be written: HTTP only reads. Give a path or s3://...")
    try:
        return fsspec.url_to_fs(os.fspath(target))
    except (ValueError, TypeError, ImportError) as error:
        raise OutputError(scrub(f"{name} cannot be written: {error}", target)) from None


def cache_folder() -> str:
    return os.environ.get("WFXR_CACHE") or platformdirs.user_cache_dir("wfxr")


def make_folder(filesystem: Any, path: str) -> None:
    """An object store needs none, and would make a mistyped bucket."""
    if os.path.isabs(path):  # noqa: PTH117
        filesystem.makedirs(path, exist_ok=True)


def read_bytes(source: Source) -> bytes:
    """The content of a file or URL, decompressed if its name says that it is compressed."""
    ending = public_name(source).lower().rpartition(".")[2]
    compression = {"gz": "gzip", "bz2": "bz2", "xz": "xz"}.get(ending)
    if is_http(source):
        with Client() as client:
            content = client.get(os.fspath(source), max_bytes=MAX_BYTES)
        return read_limited(compr[compression](io.BytesIO(content), mode="rb"))
    filesystem, path = fsspec.url_to_fs(os.fspath(source))
    with filesystem.open(path, compression=compression) as file:
        return read_limited(file)


def read_limited(file: IO[bytes]) -> bytes:
    content = bytearray()
    for piece in iter(partial(file.read, 2**24), b""):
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
