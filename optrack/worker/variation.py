"""Whether a case's compiled output may have other bits the next time, with nothing changed.

Running it twice cannot tell: a race mostly ends the same way twice, and one that a bad compiler brought in would
excuse itself. So this asks what the code that ran is entitled to. Only code that made the output counts, since many
an op with a steady output has atomics in its backward graph.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch
from torch._inductor import config

from .faults import recording
from .fingerprints import fingerprint, storage_address, tensors_in
from .hooks import around
from .samples import copy_of

_LIBRARY_CALL = re.compile(r"^[^#\n]*\b(aten|extern_kernels)\.[\w.]+\(", re.MULTILINE)
# Not the words of the alert about cuBLAS, which concerns several streams, and would excuse every matrix product.
_ALERT = "does not have a deterministic implementation"


def adds_floats_atomically(source: str) -> bool:
    """Of one of Inductor's modules. Integers add up to the same in any order, and so does all on a single thread."""
    for kernel in source.split("async_compile."):
        for pointer in re.findall(r"tl\.atomic_add\((\w+)", kernel):
            if not re.search(rf"'{pointer}': '\*[iu]\d", kernel):
                return True
        if "#pragma omp parallel" in kernel:
            for pointer in re.findall(r"\batomic_add(?:_vec<[^>]*>)?\(&?(\w+)", kernel):
                if not re.search(rf"(int\d+_t|bool)\* {pointer}\b", kernel):
                    return True
    return False


@contextmanager
def _deterministic_algorithms(strict: bool) -> Iterator[None]:
    was, warned = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    # The public function would also change Inductor's config.
    torch._C._set_deterministic_algorithms(True, warn_only=not strict)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was, warn_only=warned)


class _Call(NamedTuple):
    """One call of a module that leaves work to torch's own kernels."""

    function: Callable[[list[Any]], Any]
    arguments_before: list[Any]
    #: Its outputs, then its arguments, which it may have written to.
    touched: list[Any]

    def _again(self, strict: bool) -> list[Any]:
        with _deterministic_algorithms(strict), torch.no_grad():
            arguments = list(map(copy_of, self.arguments_before))
            return [*self.function(list(arguments)), *arguments]

    def varies(self, output: Any) -> bool:
        """Asked to be deterministic, torch either says that it cannot be, or takes a kernel that is."""
        try:
            # As a warning, the alert does not reach Python from `torch.ops`.
            again = self._again(strict=True)
        except RuntimeError as error:
            if _ALERT in str(error):
                return True
            again = self._again(strict=False)
        # What is only saved for the backward graph may hold uninitialised padding.
        shown = set(map(storage_address, tensors_in(output))) - {None}
        pairs = zip(self.touched, again)
        return any(
            storage_address(first) in shown and fingerprint(first) != fingerprint(second) for first, second in pairs
        )


class VariationWatch:
    def __init__(self) -> None:
        self._watching = self._atomics = False
        self._calls: list[_Call] = []
        around("torch._inductor.codecache.PyCodeCache.load_by_key_path", self._load)

    def begin(self) -> None:
        """Call before each case."""
        self._watching, self._atomics, self._calls = True, False, []

    def output_varies(self, output: Any) -> bool:
        """Call as soon as the compiled function has returned."""
        self._watching, calls, self._calls = False, self._calls, []
        if self._atomics:
            return True
        # The verdict is the first call's, whatever becomes of the second.
        with suppress(Exception):
            return any(call.varies(output) for call in calls)
        return False

    def _load(self, original: Callable[..., Any], cls: Any, key: str, path: str, *args: Any, **kwargs: Any) -> Any:
        module = original(cls, key, path, *args, **kwargs)
        if hasattr(module, "call") and not hasattr(module, "optrack_watched"):
            with open(path, encoding="utf-8") as file:
                module.call, module.optrack_watched = self._watched(module.call, file.read()), True
        return module

    def _watched(self, function: Callable[[list[Any]], Any], source: str) -> Callable[[list[Any]], Any]:
        atomics, calls_library = adds_floats_atomically(source), bool(_LIBRARY_CALL.search(source))

        def call(arguments: list[Any]) -> Any:
            self._atomics |= atomics
            # A CUDA graph must own all the memory that is allocated inside it.
            if not (self._watching and calls_library) or config.triton.cudagraphs:
                return function(arguments)
            # The module empties the list that it is given.
            given, before = list(arguments), []
            with recording("whether an output varies by itself"), torch.no_grad():
                before = list(map(copy_of, given))
            outputs = function(arguments)
            self._calls.append(_Call(function, before, [*outputs, *given]))
            return outputs

        return call
