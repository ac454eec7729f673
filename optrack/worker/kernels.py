"""Sends each stage of each kernel as soon as it exists, so that a crash loses none."""

from __future__ import annotations

import base64
import os
import sys
from collections.abc import Callable
from typing import Any

from . import llvm_swap
from .channel import Channel
from .hooks import around
from .imports import after_each_import
from .launches import LaunchRecorder
from .vendors import all_vendors

_STAGE_BY_SUFFIX = {
    # No stage, but it says how the kernel is built.
    "json": "metadata",
    # Triton IR before any pass. The stage that is called `source` is Inductor's.
    "source": "unoptimized",
    **{stage: stage for stage in ("ttir", "ttgir", "llir")},
    **{suffix: stage for vendor in all_vendors() for suffix, stage in vendor.stages.items()},
}


class KernelRecorder:
    def __init__(self, channel: Channel, record: str = "") -> None:
        """`record` says what to save of a launch's memory, "recipes" or "values", if launches are recorded."""
        self._channel = channel
        self._launches = LaunchRecorder(channel, self._send_triton_file, record == "values") if record else None
        self._watching: set[str] = set()
        self._sent: set[str] = set()
        #: The folder and the kernel of each file that this case has made or loaded.
        self.sent: list[tuple[str, str]] = []
        self._graphs = 0
        self._active = False
        #: Called with the path of each of Inductor's modules before it loads, and with the module after.
        self.on_graph: Callable[[str, Any], None] = lambda path, module: None

    def install_hooks(self) -> None:
        """On whichever of Inductor and Triton has been imported by now, and on the other as soon as it is."""
        after_each_import(self.install_hooks)
        if self._launches:
            self._launches.unseen.watch_graphs()
        for module, watch in (("torch._inductor.codecache", self._watch_inductor), ("triton", self._watch_triton)):
            if sys.modules.get(module) and module not in self._watching:
                self._watching.add(module)
                watch()
                if self._active:
                    self._channel.note(kernels_recorded=True)

    def begin(self) -> None:
        """Call before each case."""
        self._sent.clear()
        self.sent.clear()
        self._graphs, self._active = 0, True
        self._channel.note(kernels_recorded=bool(self._watching))
        if self._launches:
            self._launches.begin()

    def end(self) -> None:
        if self._launches:
            self._launches.end()

    def _send(self, kernel: str, stage: str, path: str) -> None:
        self.sent.append((os.path.dirname(path), kernel))
        if self._active and path not in self._sent:
            self._sent.add(path)
            with open(path, "rb") as file:
                content = base64.b64encode(file.read()).decode()
            self._channel.send("artifact", kernel=kernel, stage=stage, folder=os.path.dirname(path), content=content)

    def _watch_inductor(self) -> None:
        def load(original: Callable[..., Any], cls: Any, key: str, path: str, *args: Any, **kwargs: Any) -> Any:
            with open(path, "rb") as file:
                source = file.read()
            if self._launches and b"CppWrapperCodeCache" in source:
                self._launches.unseen.native_caller_made()
            if b"def call(" not in source:
                return original(cls, key, path, *args, **kwargs)
            self._send(f"graph{self._graphs}", "source", path)
            self._graphs += 1
            self.on_graph(path, None)
            module = original(cls, key, path, *args, **kwargs)
            for name, value in list(vars(module).items()):
                # A C++ kernel is a function of an extension module of its own.
                if name.startswith("cpp_") and (library := getattr(getattr(value, "__self__", None), "__file__", None)):
                    self._send(name, "binary", library)
            self.on_graph(path, module)
            return module

        def ahead_of_time(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if self._launches:
                self._launches.unseen.native_caller_made()
            return original(*args, **kwargs)

        around("torch._inductor.codecache.PyCodeCache.load_by_key_path", load)
        around("torch._inductor.codecache.AotCodeCompiler.compile", ahead_of_time)

    def _send_triton_file(self, path: Any) -> None:
        kernel, _, suffix = os.path.basename(str(path)).rpartition(".")
        if suffix in _STAGE_BY_SUFFIX and not kernel.startswith("__grp__"):
            self._send(kernel, _STAGE_BY_SUFFIX[suffix], str(path))
            # Triton keeps other JSON files in its cache too.
            if self._launches and suffix != "json":
                self._launches.unseen.built(kernel)

    def _watch_triton(self) -> None:
        def generating(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            # A bounds check compiles its file's name into the kernel, where SPIR-V and PTX spell it as numbers.
            if str(kwargs.get("file_name")).startswith(os.environ["TORCHINDUCTOR_CACHE_DIR"]):
                kwargs["file_name"] = "inductor_kernel.py"
            original(*args, **kwargs)

        def stage_written(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            path = original(*args, **kwargs)
            self._send_triton_file(path)
            return path

        def send_all(kernel: Any) -> None:
            # A test may have removed its own cache since.
            for path in filter(os.path.exists, getattr(kernel, "optrack_files", ())):
                self._send_triton_file(path)

        def loaded(
            original: Callable[..., Any], kernel: Any, src: Any, metadata_group: Any, *args: Any, **kw: Any
        ) -> None:
            kernel.optrack_files = list(metadata_group.values())
            send_all(kernel)
            if self._launches:
                self._launches.watch_inductor()
            original(kernel, src, metadata_group, *args, **kw)

        def launched(original: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._sent.issuperset(getattr(kernel, "optrack_files", ())):
                send_all(kernel)
                self._sent.update(kernel.optrack_files)
            return original(kernel, *args, **kwargs)

        around("triton.compiler.code_generator.CodeGenerator.__init__", generating)
        around("triton.runtime.cache.FileCacheManager.put", stage_written)
        around("triton.compiler.compiler.CompiledKernel.__init__", loaded)
        around("triton.compiler.compiler.CompiledKernel.launch_metadata", launched)
        llvm_swap.install()
        if self._launches:
            self._launches.watch_triton()
