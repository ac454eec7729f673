"""Turns the files that a worker sent into kernels."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.kernels.hashing import mask_cache_paths, stage_hash
from optrack.kernels.triton_input import made_from
from optrack.model.kernels import Build, Kernel, Stats
from optrack.model.results import Artifact


def _artifact(kernel: str, stage: str, content: bytes) -> Artifact:
    return Artifact(kernel, stage, stage_hash(stage, content), content)


def _metadata(content: bytes) -> Mapping[str, Any]:
    try:
        values = json.loads(content)
    except ValueError:
        # A test may write anything into its own cache.
        return {}
    return values if isinstance(values, dict) else {}


# Cases that share a kernel mostly run one after another, and an entry holds the whole binary.
@lru_cache(maxsize=128)
def _statistics(stage: str, binary: Artifact, build: Build) -> Stats | None:
    return COMPILERS[stage].statistics(binary.kernel, binary.content or b"", build, None)


def _kernel(module: Artifact, binary: Artifact | None, metadata: Mapping[str, Any]) -> Kernel:
    build = COMPILERS[module.stage].build_of(metadata, module.content or b"")
    stats = _statistics(module.stage, binary, build) if binary else None
    return Kernel(module.kernel, module.stage, module.hash, build, binary.hash if binary else None, stats)


class Sent(NamedTuple):
    artifacts: tuple[Artifact, ...]
    kernels: tuple[Kernel, ...]
    #: By a kernel's folder and name: its stages, and its metadata.
    builds: Mapping[tuple[str, str], Mapping[str, Artifact]]
    metadata: Mapping[tuple[str, str], Mapping[str, Any]]


def read_sent(files: Iterable[Mapping[str, str]], cache_dir: str) -> Sent:
    artifacts: dict[object, Artifact] = {}
    # Autotuning builds one name several times, each in a folder of its own.
    builds: dict[tuple[str, str], dict[str, Artifact]] = defaultdict(dict)
    metadata: dict[tuple[str, str], Mapping[str, Any]] = {}
    unoptimized: dict[tuple[str, str], bytes] = {}
    for sent in files:
        name, stage, content = sent["kernel"], sent["stage"], base64.b64decode(sent["content"])
        # Triton 3.6 names the files of a kernel that it compiles from IR after its symbol, @ and all.
        key, name = (sent["folder"], name), name.removeprefix("@")
        if stage == "metadata":
            metadata[key] = _metadata(content)
            continue
        content = mask_cache_paths(content, cache_dir)
        if stage == "unoptimized":
            unoptimized[key] = content
            continue
        content, binary = COMPILERS[stage].unpack(content) if stage in COMPILERS else (content, None)
        for artifact in [_artifact(name, stage, content), *([_artifact(name, "binary", binary)] if binary else [])]:
            artifacts[artifact[:3]] = builds[key][artifact.stage] = artifact
    kernels = [
        (key, _kernel(stages[stage], stages.get("binary"), metadata.get(key, {})))
        for key, stages in builds.items()
        for stage in stages.keys() & COMPILERS.keys()
    ]
    # A kernel that failed to build has no metadata, but neither has the copy that TRITON_KERNEL_DUMP makes.
    described = {kernel.input_hash for key, kernel in kernels if key in metadata}
    kept = [kernel for key, kernel in kernels if key in metadata or kernel.input_hash not in described]
    for key, kernel in (each for each in kernels if "target" in metadata.get(each[0], ())):
        texts = {stage: each.content for stage, each in builds[key].items()} | {"source": unoptimized.get(key)}
        artifacts |= {
            each[:3]: each for each in made_from(metadata[key], texts).artifacts(kernel, builds[key].values())
        }
    return Sent(tuple(artifacts.values()), tuple(dict.fromkeys(kept)), builds, metadata)
