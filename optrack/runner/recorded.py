"""Turns what the processes of a case said of their launches into a recording."""

import base64
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from optrack.backends.vendors import COMPILERS
from optrack.kernels.launch_folder import ITEM_BYTES
from optrack.model.launches import METADATA, UNSEEN, Launch, Recording, memory_hash, options_tag, stem_of
from optrack.model.secrets import shell_secrets
from optrack.runner.sent import Sent

_REPLAYED_STAGES = ("ttir", *COMPILERS, "binary")
_Event = Mapping[str, Any]


def _comparable(argument: Mapping[str, Any], sizes: list[int]) -> Mapping[str, Any]:
    """Memory of a dtype that has no tolerance, such as float8, is compared byte by byte."""
    if "buffer" not in argument:
        return argument
    item = ITEM_BYTES.get(argument["dtype"])
    if item and sizes[argument["buffer"]] % item == 0:
        return argument
    return {name: each for name, each in argument.items() if name not in ("shape", "strides")} | {"dtype": "uint8"}


def _left_out(events: Sequence[_Event]) -> Counter[str]:
    """The first event is from the case's own process. Unless that came to its end, `UNSEEN` is not known."""
    left_out = Counter[str]()
    for event in events:
        left_out.update(event.get("left_out", {}))
    ends = [event for event in events if "unseen" in event]
    ended, heard = ({event["pid"] for event in each} for each in (ends, events))
    if events[0]["pid"] in ended:
        cut_short = any(event["pid"] not in ended for event in events if event.keys() - {"pid"})
        left_out[UNSEEN] = int(cut_short or any(end["unseen"] or not heard.issuperset(end["children"]) for end in ends))
    return left_out


def _memory(event: _Event) -> dict[str, bytes]:
    memory = {f"{number}.recipe": json.dumps(recipe).encode() for number, recipe in enumerate(event.get("recipes", ()))}
    for number, (before, after) in enumerate(zip(event.get("before", ()), event.get("after", ()), strict=True)):
        memory[f"{number}.before"] = old = base64.b64decode(before)
        memory[f"{number}.after"] = old if after is None else base64.b64decode(after)
    return memory


def recording_of(events: Sequence[_Event], sent: Sent) -> Recording:
    """Its launches that have recipes are yet to be rehearsed."""
    made: dict[str, Launch] = {}
    contents: dict[int, bytes] = {}
    left_out = _left_out(events)
    for event in (event for event in events if "kernel" in event):
        own = _memory(event)
        # An input may have been allocated empty and filled only in part, which no trial can show.
        secrets = shell_secrets() if "before" in event else frozenset()
        if any(secret.encode(errors="replace") in buffer for secret in secrets for buffer in own.values()):
            left_out["whose memory holds a secret"] += 1
            continue
        kernel = event["folder"], stem_of(event["kernel"])
        stages = [artifact for stage, artifact in sent.builds[kernel].items() if stage in _REPLAYED_STAGES]
        # Its key in Triton's cache would make the same file new in every run.
        metadata = {name: value for name, value in sent.metadata.get(kernel, {}).items() if name != "hash"}
        own |= {METADATA: json.dumps(metadata).encode(), **{key: text.encode() for key, text in event["texts"].items()}}
        hashes = {key: memory_hash(content) for key, content in own.items()}
        contents |= {hashes[key]: content for key, content in own.items()}
        contents |= {artifact.hash: artifact.content or b"" for artifact in stages}
        hashes |= {artifact.stage: artifact.hash for artifact in stages}
        launch = Launch(event["kernel"], event["grid"], (), hashes, options_tag(own[METADATA]))
        sizes, races = launch.sizes(own), event.get("races", False)
        launch = launch._replace(args=[_comparable(argument, sizes) for argument in event["args"]], races=races)
        made[launch.case] = launch
    return Recording(list(made.values()), left_out, contents)
