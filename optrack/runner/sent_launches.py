"""Turns the launches that a worker sent into a recording."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from optrack.backends.vendors import COMPILERS
from optrack.kernels.launch_folder import ITEM_BYTES
from optrack.model.launches import METADATA, Launch, Recording, memory_hash, options_tag
from optrack.model.secrets import shell_secrets
from optrack.runner.sent_kernels import Sent

_REPLAYED_STAGES = ("ttir", *COMPILERS, "binary")


def _comparable(argument: Mapping[str, Any], sizes: list[int]) -> Mapping[str, Any]:
    """Memory of a dtype that has no tolerance, such as float8, is compared byte by byte."""
    if "buffer" not in argument:
        return argument
    item = ITEM_BYTES.get(argument["dtype"])
    if item and sizes[argument["buffer"]] % item == 0:
        return argument
    return {"buffer": argument["buffer"], "offset": argument["offset"], "dtype": "uint8"}


def recording_of(launches: Iterable[Mapping[str, Any]], sent: Sent, left_out: Mapping[str, int]) -> Recording:
    made: dict[str, Launch] = {}
    contents: dict[int, bytes] = {}
    left_out = Counter(left_out)

    def kept(content: bytes) -> int:
        contents[key := memory_hash(content)] = content
        return key

    for launch in launches:
        buffers = list(map(base64.b64decode, launch["before"]))
        # An input may have been allocated empty and filled only in part, which no trial can show.
        if any(secret.encode(errors="replace") in buffer for secret in shell_secrets() for buffer in buffers):
            left_out["whose memory holds a secret"] += 1
            continue
        kernel = launch["folder"], launch["kernel"]
        stages = [artifact for stage, artifact in sent.builds[kernel].items() if stage in _REPLAYED_STAGES]
        contents |= {artifact.hash: artifact.content or b"" for artifact in stages}
        hashes = {artifact.stage: artifact.hash for artifact in stages}
        # Its key in Triton's cache would make the same file new in every run.
        metadata = {name: value for name, value in sent.metadata.get(kernel, {}).items() if name != "hash"}
        hashes[METADATA] = kept(json.dumps(metadata).encode())
        hashes |= {key: kept(text.encode()) for key, text in launch["texts"].items()}
        for number, (before, after) in enumerate(zip(buffers, launch["after"], strict=True)):
            hashes[f"{number}.before"] = key = kept(before)
            hashes[f"{number}.after"] = key if after is None else kept(base64.b64decode(after))
        args = [_comparable(argument, list(map(len, buffers))) for argument in launch["args"]]
        tag = options_tag(contents[hashes[METADATA]])
        recorded = Launch(launch["kernel"], launch["grid"], args, hashes, tag, launch["races"])
        made[recorded.case] = recorded
    return Recording(list(made.values()), left_out, contents)
