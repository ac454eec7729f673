"""Copies tensors, and makes sure that the host has room first: Linux kills a process that takes too much."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from operator import getitem
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from . import Unproven

#: Less than this is taken without asking, and this much is always left.
_SMALL, _SPARE = 4 << 20, 1 << 30
_AT_ONCE = 1 << 26
_NO_ROOM = "There is not enough memory, on the device or on the host, to run it in eager too."


def _bytes_of(field: str, text: str) -> int:
    found = re.search(rf"^{field}:? +(\d+)( kB)?$", text, re.MULTILINE)
    return int(found[1]) << (10 if found[2] else 0) if found else 0


def free_on_host() -> int:
    """The least that the machine, or any control group around this process, has left."""
    free = [_bytes_of("MemAvailable", Path("/proc/meminfo").read_text(encoding="ascii"))]
    for line in Path("/proc/self/cgroup").read_text(encoding="utf-8", errors="replace").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        files = ("memory.limit_in_bytes", "memory.usage_in_bytes") if controllers else ("memory.max", "memory.current")
        for group in (Path(name), *Path(name).parents):
            folder = Path("/sys/fs/cgroup", controllers, *group.parts[1:])
            # A group with no limit has no such file, or says `max`.
            with suppress(OSError, ValueError):
                limit, used = (int((folder / file).read_bytes()) for file in files)
                cached = _bytes_of("(?:total_)?inactive_file", (folder / "memory.stat").read_text(encoding="ascii"))
                free.append(limit - used + cached)
    return min(free)


def require_room(size: int) -> None:
    # Each rank on this machine is about to take as much.
    if size > _SMALL and size * int(os.environ.get("LOCAL_WORLD_SIZE") or 1) + _SPARE > free_on_host():
        raise Unproven(_NO_ROOM)


def is_out_of_memory(error: Exception) -> bool:
    words = "out of memory|can't allocate memory|OUT_OF_(DEVICE_MEMORY|RESOURCES)|_ALLOC_FAILED"
    return isinstance(error, (torch.OutOfMemoryError, MemoryError)) or bool(re.search(words, str(error)))


def no_room() -> Unproven:
    return Unproven(_NO_ROOM)


def hint(size: Any) -> int:
    """Asked for in the usual way, a symbolic size would add a guard."""
    return size if isinstance(size, int) else int(size.node.hint or 1)


def made_by(node: Any) -> list[Any]:
    """The tensors that a node allocates, as they were traced."""
    if node.op != "call_function" or node.target is getitem or getattr(node.target, "is_view", False):
        return []
    return [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor)]


def _size(values: Any) -> int:
    return sum(hint(each.numel()) * each.element_size() for each in values if isinstance(each, torch.Tensor))


def place_for_copies(device: Any, nodes: Sequence[Any], inputs: Sequence[Any]) -> str | None:
    """None for beside the inputs, or else the host. The program's own call must not miss the memory."""
    given, made = _size(inputs), [_size(made_by(node)) for node in nodes]
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        allowed = total * torch.cuda.get_per_process_memory_fraction(device) - torch.cuda.memory_reserved(device)
        # More than the call could need if it freed nothing.
        if sum(made) + 4 * given + _SPARE < min(free, allowed):
            return None
    returned = _size(each.meta.get("val") for each in nodes[-1].all_input_nodes if each.op != "placeholder")
    require_room(given + (returned + 4 * max(made) if device.type == "cpu" else 0))
    return "cpu"


def span(shape: Any, strides: Any) -> int:
    """How many elements lie between a tensor's first and its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def _flat(tensor: Any) -> Any:
    return tensor.detach().as_strided([span(tensor.shape, tensor.stride())], [1])


def is_as_copied(tensor: Any, copy: Any) -> bool:
    """Bit for bit, and in parts, since the copy may be on another device."""
    sides = (_flat(each).resolve_conj().resolve_neg().view(torch.uint8).split(_AT_ONCE) for each in (tensor, copy))
    return all(torch.equal(mine.to(theirs.device), theirs) for mine, theirs in zip(*sides))


def copied(tensor: Any, dtype: Any = None, device: Any = None, always: bool = False) -> Any:
    """With the same strides, on which kernels depend. `Tensor.to` keeps only those of a dense tensor."""
    dtype, device = dtype or tensor.dtype, torch.device(device or tensor.device)
    if not always and (dtype, device) == (tensor.dtype, tensor.device):
        return tensor
    if tensor.layout != torch.strided:
        return tensor.detach().to(device, dtype, copy=True)
    flat = _flat(tensor)
    if device.type == "cpu":
        require_room(flat.numel() * dtype.itemsize)
    return flat.to(device, dtype, copy=True).as_strided(tensor.shape, tensor.stride())
