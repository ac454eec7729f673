"""Streams the files in folders and archives. Nothing is unpacked by name, so an archive's paths can do no harm."""

import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from optrack.importers import limits
from optrack.importers.parsed import BrokenFile

#: In a folder or archive only these are opened.
_READ = re.compile(r"\.(xml|log|txt|out|md|csv|tsv|env|zip|tar|tgz|gz)$", re.IGNORECASE)
_DAMAGE = (
    *(OSError, EOFError, UnicodeDecodeError, NotImplementedError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
)


@dataclass(frozen=True)
class Source:
    name: str
    text: IO[str]
    #: Its first characters, without taking them from `text`.
    head: str
    #: The user gave it, and not a folder or archive that holds it.
    is_named: bool


class _Metered(io.RawIOBase):
    def __init__(self, stream: Any, count: Callable[[bytes], None]) -> None:
        self._stream, self._count = stream, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count(data)
        buffer[: len(data)] = data
        return len(data)


def is_read(name: str) -> bool:
    # macOS adds a ._ twin of each file to an archive.
    return _READ.search(name) is not None and not Path(name).name.startswith("._")


def _natural(name: str) -> list[str]:
    """Orders attempt-2 before attempt-10, and a folder's files as its zip's."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"([0-9]+)", name)]


class Walker:
    """Hands each text file under a path to `read`, and notes what it could not or did not read."""

    def __init__(self, read: Callable[[Source], bool]) -> None:
        self._read = read
        self._files = 0
        self._allowance = self._unpacked = self._packed = self._pieces = 0
        self.broken: list[str] = []
        self.passed_over: list[str] = []
        #: Of each file that `read` made use of: a folder, its zip and a renamed copy are the same import.
        self.digests: set[bytes] = set()

    def walk(self, path: str) -> None:
        if path == "-":
            with self._guard("standard input"):
                self._allow(0)
                self._stream("standard input", sys.stdin.buffer, 0, True)
        elif os.path.isdir(path):
            found = os.walk(path, onerror=lambda error: self.broken.append(f"{error.filename}: {error.strerror}"))
            for name in sorted((os.path.join(top, file) for top, _, files in found for file in files), key=_natural):
                # A pipe would block for ever; a dangling link is a lost file, which opening it reports.
                if self._wanted(name) and (os.path.isfile(name) or not os.path.exists(name)):
                    self._file(name, False)
        else:
            self._file(path, True)

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        try:
            yield
        except BrokenFile as error:
            self.broken.append(f"{name}: {error}")
        except _DAMAGE as error:
            self.broken.append(f"{name}: {getattr(error, 'strerror', None) or f'damaged or cut short ({error})'}")

    def _wanted(self, name: str) -> bool:
        self._files += 1
        limits.check(self._files, limits.FILES, "The import", "files")
        if not (wanted := is_read(name)):
            self.passed_over.append(name)
        return wanted

    def _allow(self, packed_size: int) -> None:
        self._allowance, self._unpacked = limits.allowance(packed_size), 0
        self._packed, self._pieces = packed_size, 0

    def _count_pieces(self, name: str, data: bytes, has_tags: bool) -> None:
        self._pieces += max(data.count(b"\n"), data.count(b"\r"))
        if has_tags:
            self._pieces += data.count(b"<") + (limits.PIECES_IN_A_TEST - 1) * data.count(b"<testcase")
        if self._pieces > (allowed := limits.pieces_allowed(self._packed)):
            limits.check(self._pieces, allowed, name, "lines and XML tags for an archive of its size")

    def _file(self, name: str, named: bool) -> None:
        with self._guard(name), open(name, "rb") as stream:
            if name.lower().endswith((".xlsx", ".xls", ".ods")):
                raise BrokenFile("it is a workbook; save each sheet as CSV")
            size = os.fstat(stream.fileno()).st_size
            self._allow(size)
            limits.check(size, self._allowance, name, "bytes")
            self._stream(name, stream, 0, named)

    def _stream(self, name: str, stream: Any, depth: int, named: bool) -> None:
        digest = hashlib.sha256()
        start: str | None = None
        size = 0

        def count(data: bytes) -> None:
            nonlocal size
            size += len(data)
            if depth == 0:
                # A pipe's size is known only as it is read.
                self._packed = max(self._packed, size)
            elif start is not None:
                self._count_pieces(name, data, has_tags=start.lstrip()[:1] in ("<", ""))
            digest.update(data)
            self._unpacked += len(data)
            limits.check(self._unpacked, self._allowance, name, "bytes unpacked")

        buffered = io.BufferedReader(_Metered(stream, count), 1 << 16)
        head = buffered.peek()
        unpack = None
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            unpack = self._zip
        elif head.startswith(b"\x1f\x8b"):
            unpack = self._gzip
        elif head[257:263] in (b"ustar\0", b"ustar "):
            unpack = self._tar
        if unpack:
            limits.check(depth + 1, limits.ARCHIVE_DEPTH, name, "levels of archives")
            unpack(name, buffered, depth + 1, named)
            return
        text = io.TextIOWrapper(buffered, encoding="utf-8-sig", errors="replace")
        start = head[:4096].decode("utf-8-sig", "replace")
        if self._read(Source(name, text, start, named)):
            self.digests.add(digest.digest())

    def _gzip(self, name: str, stream: IO[bytes], depth: int, named: bool) -> None:
        self._stream(name.removesuffix(".gz"), gzip.GzipFile(fileobj=stream), depth, named)

    def _tar(self, name: str, stream: IO[bytes], depth: int, named: bool) -> None:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if member.isfile() and self._wanted(inner := f"{name}/{member.name}"):
                    with self._guard(inner):
                        self._stream(inner, archive.extractfile(member), depth, False)

    def _zip(self, name: str, stream: IO[bytes], depth: int, named: bool) -> None:
        if depth == 1 and os.path.isfile(name):
            self._members(name, name, depth)
            return
        # A zip's index is at its end, which a pipe or another archive cannot seek to.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            self._members(name, copy, depth)

    def _members(self, name: str, file: str | IO[bytes], depth: int) -> None:
        with zipfile.ZipFile(file) as archive:
            members = sorted(archive.infolist(), key=lambda member: _natural(member.filename))
            members = [m for m in members if not m.is_dir() and self._wanted(f"{name}/{m.filename}")]
            limits.check(sum(member.file_size for member in members), self._allowance, name, "bytes unpacked")
            for member in members:
                with self._guard(inner := f"{name}/{member.filename}"):
                    if member.flag_bits & 1:
                        raise BrokenFile("it is encrypted")
                    self._stream(inner, archive.open(member), depth, False)
