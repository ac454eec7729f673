"""Intel's driver stack, as the run's own environment would load it."""

import mmap
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from optrack.backends.ocloc import build_on_path, version_of_igc
from optrack.backends.tools import content_hash, output_of, remembered

_RUNTIME, _OFFLINE_COMPILER = "libze_intel_gpu.so.1", "libocloc.so"
_IGCS = ("libigc.so.2", "libigc.so.1")
#: Releases after this build of the compute runtime go by its number, and older ones by their Debian revision.
_LAST_BUILD_NAMED_BY_REVISION = 38308
_CAMEL_CASE = re.compile(r"(?=.*[a-z])[A-Z][A-Za-z0-9_]+")
#: How most debug keys begin. They tell a key where there is no runtime to ask, as on the host that only starts a run.
_USUAL_DEBUG_KEY = re.compile(r"(Force|Override|Enable|Disable|Print|Allow|Experimental|DirectSubmission)[A-Z0-9]")


def loaded_library(names: Sequence[str], env: Mapping[str, str]) -> Path | None:
    """Asks the dynamic loader itself, which lists what it would load and runs none of it."""
    program = shutil.which("true")
    for name in names if program else ():
        listing = output_of([str(program)], {**env, "LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name}) or ""
        if match := re.search(rf"^\s*{re.escape(name)} => (.+) \(0x", listing, re.MULTILINE):
            return Path(match[1]).resolve()
    return None


def _package_version(package: str) -> str | None:
    debian = output_of(["dpkg-query", "--show", "--showformat=${Version}", package])
    return debian or output_of(["rpm", "--query", "--queryformat=%{VERSION}-%{RELEASE}", package])


def _owner_version(library: Path) -> str | None:
    # Where /lib is a link to /usr/lib, dpkg knows a file by only one of its names.
    for path in (str(library), str(library).removeprefix("/usr")):
        if owner := output_of(["dpkg-query", "--search", path]):
            return _package_version(owner.partition(": ")[0])
    return output_of(["rpm", "--query", "--queryformat=%{VERSION}-%{RELEASE}", "--file", str(library)])


def _version(library: Path) -> tuple[str, bool]:
    """And whether a package owns it. For a build that was swapped in, the package manager would name another."""
    if version := _owner_version(library):
        return version, True
    version = version_of_igc(library) if library.name.startswith("libigc.") else library.name.partition(".so.")[2]
    return f"{version}+local.{content_hash([library])[:8]}", False


def _text_in(library: Path, pattern: str) -> str | None:
    """The pattern's first group, among the library's bytes."""

    def work_out() -> str:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            match = re.search(pattern.encode(), content)
            return match[1].decode() if match else ""

    with suppress(OSError, ValueError):
        return remembered(pattern, [library], work_out) or None
    return None


def _igc(runtime: Path | None, env: Mapping[str, str]) -> Path | None:
    """Both generations can be installed side by side. A runtime opens only the one that it was built for."""
    if runtime and (name := _text_in(runtime, r"(libigc\.so\.\d+)\x00")):
        return loaded_library([name], env)
    found = [library for name in _IGCS if (library := loaded_library([name], env))]
    # With nothing to say which, one that the user has put on the library path is the one that is meant.
    folders = [Path(folder) for folder in env.get("LD_LIBRARY_PATH", "").split(":") if folder]
    given = (library for folder in folders for name in _IGCS if (library := (folder / name).resolve()) in found)
    return next(given, found[0] if found else None)


def agama_of(igc_version: str | None, runtime_version: str | None) -> str | None:
    """ocloc is a part of the compute runtime, and has the same version."""
    build = re.match(r"\d+\.\d+\.(\d+)\.(\d+)", runtime_version or "")
    if build and int(build[1]) > _LAST_BUILD_NAMED_BY_REVISION:
        return f"{build[1]}.{build[2]}"
    # Debian's own builds have revisions such as 1, which name no driver.
    revision = re.search(r"-(\d{3,})\b", igc_version or runtime_version or "")
    return revision[1] if revision else None


def driver_stack(env: Mapping[str, str]) -> dict[str, str | None]:
    runtime = loaded_library([_RUNTIME], env)
    user_of_igc = runtime or loaded_library([_OFFLINE_COMPILER], env)
    igc = _igc(user_of_igc, env)
    libraries = {"igc": igc, "runtime": runtime, "level_zero": loaded_library(["libze_loader.so.1"], env)}
    versions = {name: _version(library) for name, library in libraries.items() if library}
    stack: dict[str, str | None] = {name: version for name, (version, _) in versions.items()}
    # Beside a driver, losing ocloc is a change, and not something unknown.
    stack["ocloc_build"] = build_on_path(env) or ("none" if igc else None)
    if igc:
        stack["igc_build"] = content_hash([igc])
        # It names a release of the whole driver, which a stack with a part swapped in is not.
        if all(versions[name][1] for name in ("igc", "runtime") if name in versions):
            stack["agama"] = agama_of(stack["igc"], stack.get("runtime") or _package_version("intel-ocloc"))
    return stack


def oneapi_stack(libraries: Mapping[str, str]) -> dict[str, str | None]:
    """`libraries` has, by field, those that torch has loaded: it may find them in its wheels or in a oneAPI folder."""
    files = {name: Path(path) for name, path in libraries.items() if Path(path).is_file()}
    stack: dict[str, str | None] = {}
    for name, file in files.items():
        # A wheel holds copies in place of links, and only the longest name has the whole version.
        copies = [other for other in file.parent.glob(f"{file.name}.*") if re.fullmatch(r".*\.so[.\d]+", other.name)]
        same = [other for other in copies if other.is_file() and content_hash([other]) == content_hash([file])]
        stack[name] = _version(max([file, *same], key=lambda each: len(each.name)))[0]
    if "sycl" in files:
        stack["oneapi"] = _text_in(files["sycl"], r"oneAPI DPC\+\+/C\+\+ Compiler (\d+(?:\.\d+)+)")
    return stack


def debug_keys(env: Mapping[str, str]) -> list[str]:
    """The compute runtime's debug keys that are set. They need no prefix, but its library holds their names."""
    if env.get("NEOReadDebugKeys", "0") in ("", "0"):
        return []
    names = list(filter(_CAMEL_CASE.fullmatch, env))
    if runtime := loaded_library([_RUNTIME, _OFFLINE_COMPILER], env):
        # The linker may have merged a name into the end of a longer one.
        return [name for name in names if _text_in(runtime, rf"({name})\x00")]
    return list(filter(_USUAL_DEBUG_KEY.match, names))
