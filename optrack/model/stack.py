"""The stack under test. A null field is unknown, never changed."""

import re
from collections.abc import Iterable, Mapping

from optrack.model.errors import InputError, did_you_mean

Stack = Mapping[str, str | None]
Changes = dict[str, tuple[str | None, str | None]]

#: The fields that make up each layer that a flip can follow. `_build` is a hash of the files themselves.
LAYERS = {
    "torch": ("torch", "torch_commit", "torch_edits", "torch_build"),
    "triton": ("triton", "triton_commit", "triton_edits", "triton_build"),
    "device": ("device", "device_name"),
    "driver": ("driver", "agama", "runtime", "level_zero"),
    "oneapi": ("oneapi", "sycl", "unified_runtime"),
    "igc": ("igc", "igc_build", "ocloc_build"),
    "ptxas": ("ptxas", "ptxas_build"),
    "compiler": ("compiler", "compiler_build"),
    "python": ("python",),
    "os": ("os", "kernel"),
    "suite": ("suite",),
}
COMPARED_FIELDS = tuple(name for fields in LAYERS.values() for name in fields)
#: The host's name is recorded, but two hosts that are set up alike hold the same stack.
FIELDS = (*COMPARED_FIELDS, "host")
LAYER_OF = {name: layer for layer, fields in LAYERS.items() for name in fields}


def full_stack(known: Stack) -> dict[str, str | None]:
    return {name: known.get(name) or None for name in FIELDS}


def _identity(value: str | None) -> str | None:
    """A library that no package owns goes by its hash. The version before that is only read from its name or text."""
    return value and value.rpartition("+local.")[2]


def stack_changes(old: Stack, new: Stack) -> Changes:
    pairs = {name: (old.get(name), new.get(name)) for name in COMPARED_FIELDS}
    return {name: pair for name, pair in pairs.items() if None not in pair and _identity(pair[0]) != _identity(pair[1])}


def known_for_one(old: Stack, new: Stack) -> list[str]:
    """The fields that may have changed unseen. An IGC with no word on ocloc is from a release that did not look."""
    predates = any(stack.get("igc_build") and not stack.get("ocloc_build") for stack in (old, new))
    names = (name for name in COMPARED_FIELDS if not (predates and name == "ocloc_build"))
    return [name for name in names if (old.get(name) is None) != (new.get(name) is None)]


def is_imported_file(name: str) -> bool:
    """An entry of a run's imports is a file, a package's folder, or a distribution, whose name has no dot or slash."""
    return "." in name or "/" in name


def import_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Changes:
    """Of what both runs imported. Two shards or two selections import other things, which is no change."""
    changes: Changes = {name: (old[name], new[name]) for name in old.keys() & new if old[name] != new[name]}
    for name in (name for name in old.keys() ^ new.keys() if name.endswith("/")):
        # A package has grown too large to be listed file by file, or has shrunk.
        if any(file.startswith(name) for file in (old if name in new else new)):
            changes[name] = old.get(name, "fewer files"), new.get(name, "fewer files")
    return {f"import.{name}": changes[name] for name in sorted(changes)}


def stack_identity(stack: Stack) -> tuple[str | None, ...]:
    return tuple(stack.get(name) for name in COMPARED_FIELDS)


def check_field(name: str) -> str:
    if name not in FIELDS:
        hint = did_you_mean(name, FIELDS) or f" The fields are {', '.join(FIELDS)}."
        raise InputError(f"Unknown stack field {name!r}.{hint}")
    return name


def parse_overrides(pairs: Iterable[str]) -> dict[str, str]:
    overrides = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--stack takes FIELD=VALUE, not {pair!r}.")
        overrides[check_field(name)] = value
    return overrides


def short_value(name: str, value: str | None) -> str:
    if value is None:
        return "unknown"
    return value[:10] if name.endswith(("_commit", "_build", "_edits", "suite")) and len(value) >= 16 else value


def describe_stack(stack: Stack) -> str:
    """One line with the fields that people go by."""
    names = ("torch", "triton", "triton_commit", "driver", "agama", "igc", *([] if stack.get("torch") else ["ptxas"]))
    parts = [f"{name} {short_value(name, stack[name])}" for name in names if stack.get(name)]
    return ", ".join(filter(None, [stack.get("device_name") or stack.get("device"), *parts])) or "unknown stack"


def compiler_version(stack: Stack) -> str | None:
    """That of the GPU vendor's compiler."""
    return next(
        (f"{title} {stack[name]}" for name, title in (("igc", "IGC"), ("ptxas", "ptxas")) if stack.get(name)), None
    )


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,18}", version))
