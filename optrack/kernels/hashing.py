"""What is noise in a kernel's text, and which stage of two cases differs first."""

import re
from collections.abc import Sequence

from optrack.backends.pipeline import PIPELINE
from optrack.model.results import Artifact
from optrack.model.text import digest

#: Raise this whenever `normalize` or a stage's noise changes: hashes made by different rules are not compared.
RULES_VERSION = 2
STAGES = tuple(PIPELINE)

_CACHE_KEY = re.compile(rb"/[a-z2-7]{2}/c[a-z2-7]{51}|c[a-z2-7]{51}")


def mask_cache_paths(content: bytes, cache_dir: str) -> bytes:
    """Same-length masks, so that offsets inside a binary stay as they are."""
    folder = cache_dir.encode()
    masked = content.replace(folder, b"/cache".ljust(len(folder), b"_")[: len(folder)])
    return _CACHE_KEY.sub(lambda key: re.sub(rb"[^/]", b"x", key[0]), masked)


def normalize(stage: str, content: bytes) -> bytes:
    """What is left of a stage without debug locations, paths and the names of other layers."""
    if strip := PIPELINE[stage].strip:
        return strip(content)
    text = content.decode(errors="replace")
    for pattern, replacement in PIPELINE[stage].noise:
        text = re.sub(pattern, replacement, text)
    return text.encode()


def stage_hash(stage: str, content: bytes) -> int:
    return digest(stage.encode() + normalize(stage, content))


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
