"""Makes a folder into a named stack: whole or not at all, with the script that enters it."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from optrack.backends.tools import content_hash
from optrack.backends.vendors import COMPILERS
from optrack.config.settings import SETUP_SCRIPT, tools_folder
from optrack.model.errors import InputError
from optrack.model.progress import Progress
from optrack.tools.debs import Package, unpack

#: It holds what `tools list` says of a stack.
ABOUT = "about.txt"
#: Intel's own builds of IGC go in the first. The rest of its driver, and Debian's builds, go in the others.
_LIBRARY_FOLDERS = ("usr/local/lib", "usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib")
_LOADER = "ld-linux-x86-64.so.2"
_DRIVER = ("libigc.so.?", "libigdfcl.so.?", "libocloc.so", "libze_intel_gpu.so.1", "intel-opencl/libigdrcl.so")
_PACKAGE_OF_DRIVER = re.compile(r"intel-|libig(c|dfcl|dgmm)")


@contextmanager
def new_stack(name: str) -> Iterator[Path]:
    """A folder to fill, which then takes its name. So a download that broke off is never taken for a stack."""
    home = tools_folder()
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise InputError(f"A stack cannot be named {name!r}. Use letters, digits and . + - _, as in igc-2.27.")
    if re.search("[:;]", str(home)):
        raise InputError(f"{home} cannot be part of a search path. Set OPTRACK_TOOLS to a folder with no : or ; in it.")
    taken = InputError(f"{home / name} is there already. Choose another name, or delete that folder.")
    if os.path.lexists(home / name):
        raise taken
    try:
        home.mkdir(parents=True, exist_ok=True)
        draft = tempfile.TemporaryDirectory(prefix=".installing-", dir=home)
    except OSError as error:
        raise InputError(f"Cannot write to {home}: {error.strerror}. Set OPTRACK_TOOLS to another folder.") from error
    with draft:
        folder = Path(draft.name, name)
        folder.mkdir()
        yield folder
        if os.path.lexists(home / name):
            raise taken
        folder.rename(home / name)


def write_setup(
    folder: Path, searched: Mapping[str, Sequence[str]], drivers: Sequence[Path] = (), **files: str
) -> None:
    """By variable, `searched` has subfolders to put in front, and `files` one file. OpenCL gets only the `drivers`."""
    final = tools_folder() / folder.name
    lines = [
        f'export {variable}={shlex.quote(":".join(str(final / part) for part in parts))}"${{{variable}:+:${variable}}}"'
        for variable, parts in searched.items()
        if parts
    ]
    if drivers:
        (folder / "icd").mkdir()
        for number, driver in enumerate(drivers):
            (folder / f"icd/{number}.icd").write_bytes(os.fsencode(final / driver.relative_to(folder)) + b"\n")
        files["OCL_ICD_VENDORS"] = "icd"
    lines += [f"export {variable}={shlex.quote(str(final / file))}" for variable, file in files.items()]
    (folder / SETUP_SCRIPT).write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))


def _require_loadable(file: Path, loader: Path, libraries: Sequence[Path]) -> None:
    """A driver that cannot load its compiler fails every case, and a bisection would blame the release."""
    path = ":".join([*map(str, libraries), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])
    try:
        done = subprocess.run(
            [loader, "--library-path", path, "--list", file], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise InputError(f"Intel's packages need x86-64 Linux with glibc: {error}") from error
    if done.returncode or "not found" in done.stderr:
        said = re.sub(r"(?:/[^/\n:]+)+/", "", done.stderr.strip().partition("\n")[0])
        raise InputError(
            f"{file.name} cannot be loaded on this machine: {said}\nGive the package that holds what is missing too. "
            "If that is a newer GLIBC, add libc6, libstdc++6 and libgcc-s1 of the system that the packages are for."
        )


def _write_ocloc(folder: Path, program: Path, loader: Path, libraries: Sequence[Path]) -> Path:
    def word(path: Path) -> str:
        return f'"$here"/{shlex.quote(str(path.relative_to(folder)))}' if folder in path.parents else str(path)

    path = ":".join(map(word, libraries)) + '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
    script = f'#!/bin/sh\nhere=${{0%/*}}\nexec {word(loader)} --library-path {path} {word(program)} "$@"\n'
    (folder / "ocloc").write_bytes(os.fsencode(script))
    (folder / "ocloc").chmod(0o755)
    return folder / "ocloc"


def _warn_of_missing(packages: Sequence[Package], progress: Progress) -> None:
    given = {name for package in packages for name, *_ in ([package.name], *package.provides)}
    for package in packages:
        for choices in package.needs:
            if _PACKAGE_OF_DRIVER.match(choices[0]) and given.isdisjoint(choices):
                progress.warn(f"{package.name} needs {choices[0]}, which was not given. The system's will be used.")


def fill_from_debs(folder: Path, debs: Sequence[Path], progress: Progress) -> None:
    root = folder / "root"
    packages = unpack(debs, root)
    _warn_of_missing(packages, progress)
    libraries = [root / part for part in _LIBRARY_FOLDERS if (root / part).is_dir()]

    def found(pattern: str, folders: Sequence[Path] = libraries) -> list[Path]:
        return [file for each in folders for file in sorted(each.glob(pattern)) if file.is_file()]

    # The package's script would have made the plain name, for a program such as ocloc-25.18.1.
    programs = found("ocloc*", [root / "usr/local/bin", root / "usr/bin"])[:1]
    parts = [file for pattern in _DRIVER for file in found(pattern)]
    if not parts:
        names = ", ".join(package.name for package in packages)
        raise InputError(f"There is no IGC, ocloc or GPU driver of Intel's in {names}.")
    own_loader = found(_LOADER)
    loader = own_loader[0] if own_loader else Path("/lib64", _LOADER)
    if own_loader and not programs:
        raise InputError("Packages with a C library of their own can serve only their ocloc, and these have none.")
    for file in (*parts, *programs):
        _require_loadable(file, loader, libraries)
    if programs:
        ocloc = _write_ocloc(folder, programs[0], loader, libraries)
        loaded = COMPILERS["spv"].identify(str(ocloc), os.environ)
        igcs = [content_hash([file.resolve()]) for file in found(_DRIVER[0])]
        if not loaded or (igcs and loaded["igc_build"] not in igcs):
            raise InputError(
                f"This ocloc loads {'the IGC of the system' if loaded else 'no IGC'}. "
                "Give it with all the packages of the IGC that its release names."
            )
        progress.note(f"Its ocloc loads IGC {loaded['igc']}{'' if igcs else ', which is that of the system'}.")
    searched = {"PATH": ["."] if programs else []}
    if own_loader:
        # On the library path, that C library would break every program of this system.
        progress.note("It has its own C library, so only its ocloc uses it. A GPU's driver will not load this IGC.")
        write_setup(folder, searched)
    else:
        searched["LD_LIBRARY_PATH"] = [str(each.relative_to(folder)) for each in libraries]
        write_setup(folder, searched, found(_DRIVER[-1]))
    of_driver = [package for package in packages if _PACKAGE_OF_DRIVER.match(package.name)] or packages
    (folder / ABOUT).write_text(", ".join(f"{each.name} {each.version}" for each in of_driver) + "\n", encoding="utf-8")
