"""Takes kernels through a stock Triton's stages, up to what the vendor's compiler reads, with no GPU."""

from __future__ import annotations

import inspect
import json
import os
import re
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .. import mlir_passes
from ..channel import Channel, Message, Refusal
from ..engine import Engine
from ..probe import installed_triton

_HEADER = re.compile(r"(?:; )?\*\*\* IR Dump After (.+?) on .*\*\*\*")
_CHATTER = re.compile(r"\s*(Running|Invalidating|Skipping|Clearing all) \w+")
#: They say how the vendor's compiler was called, which is not done here.
_BUILD = ("build_flags", "generate_native_code")
#: Intel's Triton asks for this as it makes TTIR.
_ROUNDED_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
#: The stage that each back end hands to the vendor's compiler.
_MODULES = {"intel": "spv", "nvidia": "ptx"}
#: How a load or a store says this before Triton 3.9. Most of Inductor's kernels have one.
_OLD_CACHE_POLICY = re.compile(
    r"(?= (?:cacheModifier|evictionPolicy) = [a-z])"
    r"(?: cacheModifier = (?P<cache>\w+))?(?: evictionPolicy = (?P<eviction>\w+))?(?P<more> \{)?"
)
#: The exit status for IR that this Triton cannot parse.
_UNREADABLE = 3
#: Where a target lacks these, Intel's Triton asks a GPU for them.
_ASKED_OF_AN_XPU = {"__intel_already_queried_extensions__": True, "core_clock_rate": 0}


def _target(given: dict[str, Any]) -> Any:
    """Where Triton's metadata was not kept, `given` holds only the `stage` to make and the `arch`."""
    from triton.backends.compiler import GPUTarget

    if "target" in given:
        target = given.pop("target")
    elif given["stage"] == "spv":
        target = {"backend": "xpu", "arch": {"sub_group_sizes": [16, 32]}, "warp_size": 32}
    else:
        target = {"backend": "cuda", "arch": int(re.sub(r"\D", "", given.pop("arch"))), "warp_size": 32}
    if target["backend"] == "xpu":
        target["arch"] = {**_ASKED_OF_AN_XPU, **target["arch"]}
    return GPUTarget(**target)


def _pipeline(given: dict[str, Any], language: str = "TRITON") -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Triton's backend, its stages, and the metadata that they fill in."""
    import triton
    from triton.backends import backends
    from triton.compiler.compiler import make_backend

    target = _target(given)
    if "intel" in backends:
        # Intel's backend builds a helper against SYCL only to name the architecture.
        helper = SimpleNamespace(parse_device_arch=lambda _: target.arch.get("arch") or given.get("arch") or "")
        backends["intel"].compiler.__init__.__globals__["compile_module_from_src"] = lambda *_, **__: helper
    backend = make_backend(target)
    chosen = {name: value for name, value in given.items() if isinstance(value, (int, str))}
    libraries = {name: path for name, path in given.get("extern_libs") or () if os.path.exists(path)}
    os.environ.pop("TRITON_XPU_GEN_NATIVE_CODE", None)
    options = backend.parse_options({**chosen, "extern_libs": libraries, "generate_native_code": False})
    stages: dict[str, Any] = {}
    if "language" in inspect.signature(backend.add_stages).parameters:
        from triton.backends.compiler import Language

        backend.add_stages(stages, options, Language[language])
    else:
        backend.add_stages(stages, options)
    mlir_passes.adjust(stages)
    metadata = {**vars(options), "target": target, "triton_version": triton.__version__}
    return backend, stages, {**metadata, **{name: given[name] for name in _BUILD if name in given}}


def _dumped(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    name, body = "", list[str]()
    for line in lines:
        if header := _HEADER.match(line):
            yield name, "".join(body)
            name, body = header[1], []
        elif not _CHATTER.match(line):
            body.append(line)
    yield name, "".join(body)


def _modules(kernel: Path, given: dict[str, Any], folder: Path) -> None:
    """`passes.json` names the pass that made each of 0.ll, 1.ll and so on. The first was made by none."""
    from triton._C import libtriton
    from triton.compiler.compiler import IRSource

    names: list[str] = []
    last = ""

    def keep(name: str, text: str) -> None:
        nonlocal last
        if "\ndefine " in text and text.strip() != last:
            (folder / f"{len(names)}.ll").write_text(text, encoding="utf-8")
            names.append(name)
            last = text.strip()

    def watched(optimize: Callable[..., None]) -> Callable[..., None]:
        def optimize_module(module: Any, *arguments: Any, **options: Any) -> None:
            keep("", str(module))
            os.environ["LLVM_IR_ENABLE_DUMP"] = "1"
            disabled = os.environ.get("DISABLE_LLVM_OPT", "").lower()
            if disabled not in ("1", "true", "on"):
                flags = [] if disabled in ("", "0", "false", "off") else [disabled]
                os.environ["DISABLE_LLVM_OPT"] = ",".join([*flags, "print-module-scope"])
            with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as dump:
                standard_error = os.dup(2)
                os.dup2(dump.fileno(), 2)
                optimize(module, *arguments, **options)
                os.dup2(standard_error, 2)
                dump.seek(0)
                for name, text in _dumped(dump):
                    keep(name, text)

        return optimize_module

    for owner in (libtriton.llvm, getattr(libtriton, "intel", None)):
        if owner and hasattr(owner, "optimize_module"):
            owner.optimize_module = watched(owner.optimize_module)
    backend, stages, metadata = _pipeline(given)
    context = libtriton.ir.context()
    source = IRSource(str(kernel), context, backend)
    metadata.update(source.parse_options())
    module = source.module
    module.context = context
    if kernel.suffix == ".ttir":
        module = stages["ttgir"](module, metadata)
    keep("Triton's last steps", stages["llir"](module, metadata))
    (folder / "passes.json").write_text(json.dumps(names), encoding="utf-8")
    (folder / "metadata.json").write_text(json.dumps(metadata, default=vars), encoding="utf-8")


def _respelled(match: re.Match[str]) -> str:
    policy = f"cache_modifier = {match['cache'] or 'none'}, eviction_policy = {match['eviction'] or 'evict_normal'}"
    return f" {{cachePolicy = #tt.cache_policy<{policy}>{', ' if match['more'] else '}'}"


def _parsed(file: Path, backend: Any) -> Any:
    """As it is written, or else in the spelling of a later Triton."""
    from triton._C.libtriton import ir

    ir.load_dialects(context := ir.context())
    backend.load_dialects(context)
    text = file.read_text(encoding="utf-8")
    for spelling in dict.fromkeys([text, _OLD_CACHE_POLICY.sub(_respelled, text)]):
        os.write(2, b"\nParsing the kernel.\n")
        file.write_text(spelling, encoding="utf-8")
        with suppress(RuntimeError):
            module = ir.parse_mlir_module(str(file), context)
            module.context = context
            return module
    os._exit(_UNREADABLE)


def _rebuild(file: Path, given: dict[str, Any], folder: Path) -> None:
    """Writes each stage after the file's own as kernel.STAGE, and at last metadata.json."""
    from triton._C import libtriton

    start, text = file.suffix[1:], file.read_text(encoding="utf-8")
    flags = str(given.pop("build_flags", ""))
    # Gluon's source has layouts, and so is for a number of warps, from the start.
    backend, stages, metadata = _pipeline(given, "GLUON" if start == "source" and "ttg.num-warps" in text else "TRITON")
    metadata.update(libtriton.get_cache_invalidating_env_vars())
    if start != "source" and _ROUNDED_DIVISION in flags:
        metadata["build_flags"] = _ROUNDED_DIVISION
    if start == "llir":
        module: Any = text
        # What the stage before would have set, in the metadata and for the whole process.
        metadata.update({name: given[name] for name in ("shared", "threads_per_warp") if name in given})
        libtriton.llvm.init_targets()
        getattr(getattr(libtriton, "nvidia", None), "set_short_ptr", lambda: None)()
    else:
        module = _parsed(file, backend)
        metadata["num_warps"] = module.get_int_attr("ttg.num-warps") or metadata["num_warps"]
    names = list(stages)
    for name in names[0 if start == "source" else names.index(start) + 1 : names.index("llir") + 2]:
        module = stages[name](module, metadata)
        (folder / f"kernel.{name}").write_bytes(module if isinstance(module, bytes) else str(module).encode())
    (folder / "metadata.json").write_text(json.dumps(metadata, default=vars), encoding="utf-8")


def _in_child(work: Callable[[], None]) -> int:
    """Its exit status, or minus the signal that ended it. A module that LLVM or MLIR cannot take ends the process."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _optional(file: Path, given: dict[str, Any], folder: Path) -> None:
    """`passes.json` names the passes of the next stage without which it ends well, and with another module."""
    backend, stages, metadata = _pipeline(given)
    stage = next(stages[name] for name, reads in mlir_passes.STAGES.items() if file.suffix == f".{reads}")
    added, output = folder / "added", folder / "output"
    added.touch()

    def make(without: str | None) -> None:
        def is_wanted(name: str) -> bool:
            # At once, since the stage may crash.
            with added.open("a", encoding="utf-8") as names:
                names.write(f"{name}\n")
            return name != without

        with mlir_passes.choosing(is_wanted):
            output.write_text(str(stage(_parsed(file, backend), metadata)), encoding="utf-8")

    def made(without: str | None) -> str | None:
        return None if _in_child(partial(make, without)) else output.read_text(encoding="utf-8")

    usual, names = made(None), dict.fromkeys(added.read_text(encoding="utf-8").split())
    found = [name for name in names if made(name) not in (None, usual)]
    (folder / "passes.json").write_text(json.dumps(found), encoding="utf-8")


class TranslateEngine(Engine):
    requests = ("compile", "describe")

    def __init__(self, channel: Channel, setup: Message) -> None:
        super().__init__(channel, {**setup, "device": "cpu"})
        try:
            import triton  # noqa: F401
        except ImportError as error:
            raise Refusal(f"It has no Triton ({error}).") from error

    def describe(self) -> Message:
        import triton
        from triton.backends import backends

        makes = [stage for name, stage in _MODULES.items() if name in backends]
        return {**(installed_triton() or {}), "release": triton.__version__, "makes": makes}

    def compile(self, step: str, source: str, metadata: Message, output: str) -> Message:
        work = {"modules": _modules, "rebuild": _rebuild, "optional": _optional}[step]
        status = _in_child(partial(work, Path(source), metadata, Path(output)))
        return {"made": status == 0, "unreadable": status == _UNREADABLE, "signal": max(-status, 0)}


ENGINE = TranslateEngine
