"""The files in an archive, read in memory: nothing is written to disk."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from karna.errors import KarnaError
from karna.utils.files import decompress_bytes, get_format_suffix, read_bytes, validate_compression_ratio

# For each file, a function that returns its decompressed content.
FileLoaders = dict[Path, Callable[[], bytes]]
ARCHIVE_SUFFIXES = (".tar", ".zip")
_ZIP_ENCRYPTION_FLAG = 0x1


@contextmanager
def open_archive(path: Path) -> Iterator[FileLoaders]:
    """Yield a loader for each member, under the path that it would have if `path` were a directory."""
    archive_size = path.stat().st_size

    def load_member(member_path: Path) -> bytes:
        return decompress_bytes(readers[member_path](), member_path, archive_size)

    try:
        with nullcontext() if get_format_suffix(path) == ".tar" else zipfile.ZipFile(path) as zip_file:
            readers = _index_zip(zip_file, path) if zip_file else _index_tar(path)
            yield {member_path: partial(load_member, member_path) for member_path in readers}
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise KarnaError(f"{path}: the archive is truncated or corrupt ({error}). Download it again.") from error


def _index_tar(path: Path) -> FileLoaders:
    content = read_bytes(path)
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        members = [member for member in archive if not member.isdir()]
        end_marker = content[archive.offset : archive.offset + tarfile.BLOCKSIZE]
    if not end_marker or end_marker.strip(b"\0"):
        raise tarfile.ReadError("it has no end marker")

    loaders: FileLoaders = {}
    for member in members:
        if not member.isfile() or member.issparse():
            raise KarnaError(f"{path}: {member.name!r} is a link or a special file. Archive regular files only.")
        member_view = memoryview(content)[member.offset_data : member.offset_data + member.size]
        loaders[_resolve_member_path(path, member.name)] = member_view.tobytes
    return loaders


def _index_zip(archive: zipfile.ZipFile, path: Path) -> FileLoaders:
    members = [member for member in archive.infolist() if not member.is_dir()]
    validate_compression_ratio(path, path.stat().st_size, sum(member.file_size for member in members))

    def read_member(member: zipfile.ZipInfo) -> bytes:
        if member.flag_bits & _ZIP_ENCRYPTION_FLAG:
            raise KarnaError(f"{path}: {member.filename!r} is encrypted. Extract the archive with its password first.")
        try:
            return archive.read(member)
        except (NotImplementedError, OSError) as error:
            raise KarnaError(f"{path}: cannot extract {member.filename!r} ({error}). Extract it first.") from error

    return {_resolve_member_path(path, member.filename): partial(read_member, member) for member in members}


def _resolve_member_path(archive_path: Path, member_name: str) -> Path:
    relative_path = member_name.replace("\\", "/")
    if relative_path.startswith("/") or ".." in relative_path.split("/"):
        raise KarnaError(f"{archive_path}: the path {member_name!r} leads outside the archive. Use a trusted copy.")
    return archive_path / relative_path
