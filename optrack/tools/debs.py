"""Unpacks .deb files without dpkg or root. No script of a package is run, and nothing is written outside the folder."""

import errno
import gzip
import lzma
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any, NamedTuple

import arpy

from optrack.model.errors import InputError

if sys.version_info >= (3, 14):
    import tarfile

    from compression import zstd
else:
    # Its tarfile is that of 3.14, whose filters earlier Pythons lack or get wrong.
    from backports import zstd
    from backports.zstd import tarfile

#: For one package, unpacked. The largest IGC is a tenth of this.
MAX_BYTES, MAX_FILES = 4 << 30, 100_000
_MAX_CONTROL_BYTES = 16 << 20
_OPENERS: dict[str, Callable[[Any], Any]] = {
    "": lambda file: file,
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_BAD_ARCHIVE = (arpy.ArchiveFormatError, tarfile.TarError, ValueError, KeyError, OverflowError, RecursionError)
_BAD_COMPRESSION = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class Package(NamedTuple):
    name: str
    version: str
    #: For each of its dependencies, the packages that would do.
    needs: list[list[str]]
    provides: list[list[str]]


def _too_large(limit: int) -> ValueError:
    return ValueError(f"it unpacks to more than {limit >> 20:,} MiB or {MAX_FILES:,} files")


@contextmanager
def _part(deb: Path, name: str, limit: int, beside: Path) -> Iterator[tarfile.TarFile]:
    """It is decompressed to its end first, since that is where the checksum is."""
    with deb.open("rb") as file, tempfile.TemporaryFile(dir=beside) as plain:
        # arpy would also take a thin archive, whose members are any files of this machine.
        if not re.match(rb"!<arch>\ndebian-binary", file.read(32)):
            raise ValueError("it is not a Debian package")
        file.seek(0)
        openers = {f"{name}{suffix}".encode(): opener for suffix, opener in _OPENERS.items()}
        member = next((each for each in arpy.Archive(fileobj=file) if each.header.name in openers), None)
        if member is None:
            raise ValueError(f"it has no {name}, plain or compressed as {', '.join(filter(None, _OPENERS))}")
        source = openers[member.header.name](member)
        while block := source.read(1 << 20):
            if plain.tell() + len(block) > limit:
                raise _too_large(limit)
            plain.write(block)
        plain.seek(0)
        with tarfile.TarFile(fileobj=plain, errorlevel=2) as archive:
            size = 0
            for count, entry in enumerate(archive, 1):
                # A sparse file is larger than the archive that holds it.
                if (size := size + entry.size) > limit or count > MAX_FILES:
                    raise _too_large(limit)
            yield archive


def _described(control: tarfile.TarFile) -> Package:
    entry = next((each for each in control if os.path.normpath(each.name) == "control"), None)
    file = entry and control.extractfile(entry)
    fields = BytesHeaderParser().parsebytes(file.read() if file else b"")
    if not (fields["Package"] and fields["Version"]):
        raise ValueError("its control file names no package and version")

    def listed(name: str) -> list[list[str]]:
        items = str(fields[name] or "").split(",")
        return [names for item in items if (names := re.findall(r"(?:^|\|)\s*([\w.+-]+)", item))]

    return Package(str(fields["Package"]), str(fields["Version"]), listed("Depends"), listed("Provides"))


def _inside(entry: tarfile.TarInfo, root: str) -> tarfile.TarInfo | None:
    """An absolute link means a file of the packages, and would otherwise lead to the system's own IGC."""
    if entry.issym() and os.path.isabs(entry.linkname):
        folder = os.path.realpath(os.path.join(root, os.path.dirname(entry.name.lstrip("/"))))
        target = os.path.realpath(root) + os.path.normpath(entry.linkname)
        entry = entry.replace(linkname=os.path.relpath(target, folder))
    return tarfile.data_filter(entry, root)


def unpack(debs: Sequence[Path], root: Path) -> list[Package]:
    root.mkdir()
    packages: dict[str, Package] = {}
    for deb in debs:
        try:
            with _part(deb, "control.tar", _MAX_CONTROL_BYTES, root.parent) as control:
                package = _described(control)
            if (other := packages.setdefault(package.name, package)) != package:
                raise InputError(
                    f"{package.name} is given as both {other.version} and {package.version}. "
                    "A stack holds one release, so install each under a name of its own."
                )
            with _part(deb, "data.tar", MAX_BYTES, root.parent) as data:
                data.extractall(root, filter=_inside)
        except tarfile.FilterError as error:
            raise InputError(f"{deb} is not safe to unpack: {error}.") from error
        except (*_BAD_ARCHIVE, *_BAD_COMPRESSION, OSError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(f"Cannot unpack {deb}: {error}.") from error
    return list(packages.values())
