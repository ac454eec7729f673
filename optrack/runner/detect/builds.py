"""Identifies a build of torch or Triton, and reads which variables it knows."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from optrack.backends.tools import content_hash, output_of, remembered
from optrack.model.errors import did_you_mean
from optrack.model.variant import SUCCESSORS, Variant, no_effect, successors

_CODE = re.compile(r".*\.(py|so(\.\d+)*|bc|spv|c|cpp)|ptxas.*")
_COMMIT = re.compile(r"\+.*?git([0-9a-f]{7,40})")
_PREFIXES = ("TRITON_", "TORCHINDUCTOR_")


def code_files(folder: str) -> list[Path]:
    found = []
    # An editable Triton reaches its backends through links.
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name not in ("__pycache__", "include", "test", "csrc")]
        found += [os.path.join(parent, name) for name in names if _CODE.fullmatch(name)]
    return [Path(path) for path in sorted(found) if os.path.isfile(path)]


def identify(name: str, package: Mapping[str, Any] | None) -> dict[str, str | None]:
    if package is None:
        return {}
    folder, version = package["folder"], package["version"]
    commit = package.get("commit") if package.get("commit") != "Unknown" else None
    commit = commit or (match[1] if (match := _COMMIT.search(version or "")) else None)
    edits = None
    # A virtual environment may lie inside some other project's repository.
    if output_of(["git", "-C", folder, "ls-files", "--error-unmatch", "__init__.py"]):
        commit = output_of(["git", "-C", folder, "rev-parse", "HEAD"]) or commit
        diff = output_of(["git", "-C", folder, "--no-optional-locks", "diff", "HEAD", "--no-ext-diff"])
        edits = hashlib.sha256(diff.encode()).hexdigest()[:16] if diff else "none"
    return {
        name: version,
        f"{name}_commit": commit,
        f"{name}_edits": edits,
        f"{name}_build": content_hash(code_files(folder)),
    }


def _names_in(files: list[Path]) -> str:
    names = set[bytes]()
    for path in files:
        with path.open("rb") as file:
            # Triton's library is hundreds of megabytes. A block ends with a line, so no name is cut in two.
            while block := file.read(1 << 22) + file.readline():
                for prefix in map(str.encode, _PREFIXES):
                    names.update(re.findall(prefix + rb"[A-Z0-9_]+", block) if prefix in block else ())
    return b" ".join(sorted(names)).decode()


def unread_toggles(
    variant: Variant, torch: Mapping[str, Any] | None, triton: Mapping[str, Any] | None, others: Sequence[Path] = ()
) -> list[str]:
    """A warning for each toggle whose name is nowhere in the installed code, nor in the other files."""
    toggles = [name for name, value in variant.env.items() if value is not None and name.startswith(_PREFIXES)]
    if not toggles:
        return []
    files = [file for file in code_files(torch["folder"]) if file.suffix == ".py"] if torch else []
    files += [file for file in code_files(triton["folder"]) if not file.name.startswith("ptxas")] if triton else []
    known = remembered("variables", files, lambda: _names_in(files)).split()
    readable = [file for file in others if file.is_file() and os.access(file, os.R_OK)]
    known += remembered("variables", readable, lambda: _names_in(readable)).split()
    warnings = []
    for name in sorted(set(toggles) - set(known)):
        owner, package = ("Triton", triton) if name.startswith("TRITON_") else ("torch", torch)
        if package is None:
            warnings.append(no_effect(name, f"{owner} is not installed."))
        elif name in SUCCESSORS and set(known).issuperset(SUCCESSORS[name]):
            if implied := successors(variant.env):
                settings = " and ".join(f"{new}={value}" for new, value in implied.items())
                warnings.append(f"{owner} {package['version']} has split {name} in two, so optrack sets {settings}.")
            else:
                warnings.append(no_effect(name, f"{' and '.join(SUCCESSORS[name])} are given too."))
        else:
            renamed = [other for other in known if other.startswith(f"{name}_")]
            hint = f" Did you mean {', '.join(renamed[:4])}?" if renamed else did_you_mean(name, known)
            warnings.append(no_effect(name, f"{owner} {package['version']} does not read it.{hint}"))
    return warnings
