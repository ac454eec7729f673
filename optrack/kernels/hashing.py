"""What is noise in a kernel's text, and which stage of two cases differs first."""

import re
from collections.abc import Sequence

from optrack.kernels.binaries import normalize_elf, normalize_spirv
from optrack.model.results import Artifact

#: Raise this whenever `normalize` changes: hashes made by different rules are not compared.
RULES_VERSION = 1
#: In pipeline order. A kernel has one of spv, ptx and amdgcn.
STAGES = ("source", "ttir", "ttgir", "llir", "spv", "ptx", "amdgcn", "binary")

_CACHE_KEY = re.compile(rb"/[a-z2-7]{2}/c[a-z2-7]{51}|c[a-z2-7]{51}")
_NOISE = {
    "source": [
        # The benchmark harness at the end never runs.
        (r"(?s)\n+def (get_args|benchmark_compiled_module)\(.*", "\n"),
        (r"(?m)^[ \t]*#( .*)?\n", ""),
        (r"'backend_hash': '\w*'(, )?", ""),
        (r"DeviceProperties\([^)]*\)", "DeviceProperties()"),
    ],
    "ttir": [(r"(?m)^#loc\d* = .*\n", ""), (r' loc\((?:"[^"\n]*"|[^()"\n]|\((?:"[^"\n]*"|[^()"\n])*\))*\)', "")],
    "llir": [
        (r"(?m)^(!\d+ = (distinct )?!DI|!llvm\.dbg\.|; ModuleID|source_filename|[ \t]*#dbg_).*\n", ""),
        (r",? !dbg !\d+", ""),
    ],
    "ptx": [
        (r"(?s)\n\s*\.section\s+\.debug_.*", "\n"),
        (r"(?m)^[ \t]*(\.loc|\.file|//|\$L__(tmp|func_begin|func_end)\d+:).*\n", ""),
        (r"(?m)[ \t]+// .*$", ""),
    ],
    "amdgcn": [(r"(?m)^[ \t]*(\.loc|\.file|\.asciz|\.Ltmp\d+:).*\n", ""), (r"(?m)[ \t]+; .*$", "")],
}
_NOISE["ttgir"] = _NOISE["ttir"]
_COMPILED_NOISE = {stage: [(re.compile(p), to) for p, to in rules] for stage, rules in _NOISE.items()}


def mask_cache_paths(content: bytes, cache_dir: str) -> bytes:
    """Same-length masks, so that offsets inside a binary stay as they are."""
    folder = cache_dir.encode()
    masked = content.replace(folder, b"/cache".ljust(len(folder), b"_")[: len(folder)])
    return _CACHE_KEY.sub(lambda key: re.sub(rb"[^/]", b"x", key[0]), masked)


def normalize(stage: str, content: bytes) -> bytes:
    """What is left of a stage without debug locations, paths and the names of other layers."""
    if stage == "binary":
        return normalize_elf(content)
    if stage == "spv":
        return normalize_spirv(content)
    text = content.decode(errors="replace")
    for pattern, replacement in _COMPILED_NOISE[stage]:
        text = pattern.sub(replacement, text)
    return text.encode()


def stage_hashes(artifacts: Sequence[Artifact], stage: str) -> set[int]:
    return {artifact.hash for artifact in artifacts if artifact.stage == stage}


def as_far_as(stopped: Sequence[Artifact], other: Sequence[Artifact]) -> list[Artifact]:
    """`other` without the kernels that `stopped` never came to, as a backward graph after a wrong forward one."""
    names, slots, hashes = {a.kernel for a in stopped}, {a[:2] for a in stopped}, {a[:3] for a in stopped}
    if not names or not names < {a.kernel for a in other}:
        return list(other)
    # A later graph can give a kernel of its own the same name.
    matched = slots - {entry[:2] for entry in hashes - {a[:3] for a in other}}
    return [a for a in other if a.kernel in names and (a[:2] not in matched or a[:3] in hashes)]


def first_differing_stage(before: Sequence[Artifact], after: Sequence[Artifact]) -> str | None:
    """A stage, `none` when every native binary is the same, or None when a stage that could differ is missing."""
    for stage in STAGES:
        old, new = stage_hashes(before, stage), stage_hashes(after, stage)
        if old != new:
            return stage if old and new else None
    return "none" if stage_hashes(after, "binary") else None
