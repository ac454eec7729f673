"""What Triton made a kernel from, kept so that another Triton can make it again."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from optrack.model.kernels import TRITON_INPUT, Kernel
from optrack.model.results import Artifact
from optrack.model.text import digest

#: Triton's files, in the order in which it makes them. A .source file is Triton IR before any pass.
TRITON_STAGES = ("source", "ttir", "ttgir", "llir")
#: These are small. Of the others only the hashes are noted, and a run may or may not keep their texts.
_ALWAYS_KEPT = ("source", "ttir")


class TritonInput(NamedTuple):
    #: Triton's, with the kernel's options and its target. Empty where it is lost.
    metadata: Mapping[str, Any]
    #: By stage, as far as they are at hand.
    texts: Mapping[str, bytes]

    def artifacts(self, kernel: Kernel, others: Iterable[Artifact] = ()) -> list[Artifact]:
        """`others` are the kernel's stages. The hash follows from the kernel, so it never makes two runs differ.

        There is none without Triton IR, since it would take the place of one that has it.
        """
        texts = {stage: self.texts[stage].decode(errors="replace") for stage in _ALWAYS_KEPT if stage in self.texts}
        hashes = {each.stage: each.hash for each in others if each.stage in TRITON_STAGES and each.stage not in texts}
        content = json.dumps({"metadata": self.metadata, "texts": texts, "hashes": hashes})
        return [Artifact(kernel.name, TRITON_INPUT, _key(kernel), content.encode())] if texts else []


def _key(kernel: Kernel) -> int:
    return digest(f"{TRITON_INPUT} {kernel.input_hash} {kernel.build.flags}")


def made_from(metadata: Mapping[str, Any], files: Mapping[str, bytes | None]) -> TritonInput:
    texts = {stage: text for stage in TRITON_STAGES if (text := files.get(stage))}
    # Warp specialization adds to the number in the metadata, which is then no longer what was asked for.
    asked = re.search(rb'"ttg\.num-warps" = (\d{1,4})\b', texts.get("ttgir", b""))
    return TritonInput({**metadata, "num_warps": int(asked[1])} if asked and metadata else metadata, texts)


def stored_input(kernel: Kernel, text_of: Callable[[int], bytes | None]) -> TritonInput:
    """`text_of` gives the text that is stored under a hash."""
    if not (content := text_of(_key(kernel))):
        return TritonInput({}, {})
    kept = json.loads(content)
    others = {stage: text for stage, key in kept["hashes"].items() if (text := text_of(key))}
    return TritonInput(kept["metadata"], {stage: text.encode() for stage, text in kept["texts"].items()} | others)
