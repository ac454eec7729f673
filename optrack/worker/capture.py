"""Saves what a reproducer needs: Dynamo's graphs and Inductor's modules, each with the inputs that it got.

Everything is written as soon as it is known, as JSON and raw bytes, so that a crash loses nothing and
loading it runs no pickle.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config

from .channel import Message
from .faults import recording
from .fingerprints import dtype_name, storage_address, storage_bytes
from .hooks import around
from .kernels import KernelRecorder
from .observer import Disagreement

_CONFIG_OF_THE_TEST = ("implicit_fallbacks", "triton.autotune_pointwise", "shape_padding", "size_asserts")


def _geometry(tensor: Any) -> Message:
    return {
        "dtype": dtype_name(tensor.dtype),
        "shape": list(tensor.shape),
        "stride": list(tensor.stride()),
        "offset": tensor.storage_offset(),
    }


class Capture:
    def __init__(self, folder: str, kernels: KernelRecorder, given_config: Message) -> None:
        self._folder, self._config_names = Path(folder), [*_CONFIG_OF_THE_TEST, *given_config]
        for name in ("inputs", "generated"):
            (self._folder / name).mkdir(exist_ok=True)
        # After a crash the phase is unknown, and the last one takes the reproducer through all.
        self._record: Message = {"config": {}, "graphs": [], "modules": [], "phase": "gradient", "wrong": None}
        self._touched: dict[int, list[Any]] = {}
        self._files = 0
        kernels.on_graph = self._on_module
        around("torch._dynamo.output_graph.OutputGraph.call_user_compiler", self._on_graph)

    def _save(self) -> None:
        (self._folder / "inputs" / "case.json").write_text(json.dumps(self._record, indent=1), encoding="utf-8")

    def _encode(self, values: list[Any]) -> list[Any]:
        files: dict[int | None, str] = {}
        encoded: list[Any] = []
        for value in values:
            if not isinstance(value, torch.Tensor):
                encoded.append(value if isinstance(value, (bool, int, float, type(None))) else int(value))
                continue
            dense = value.detach() if value.layout == torch.strided else value.detach().to_dense()
            if value.layout != torch.strided or storage_address(dense) not in files:
                files[storage_address(dense)], self._files = f"{self._files}.bin", self._files + 1
                (self._folder / "inputs" / files[storage_address(dense)]).write_bytes(storage_bytes(dense))
            facts = {"device": value.device.type, "layout": dtype_name(value.layout), "grad": value.requires_grad}
            encoded.append({"file": files[storage_address(dense)], **_geometry(dense), **facts})
        return encoded

    def _on_graph(self, original: Callable[..., Any], output: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        # A graph that refers to attributes of its module cannot stand alone.
        if not any(node.op in ("get_attr", "call_module") for node in graph.graph.nodes):
            name = f"generated/dynamo{len(self._record['graphs'])}.py"
            (self._folder / name).write_text(graph.graph.python_code("self").src.strip() + "\n", encoding="utf-8")
            with torch._subclasses.fake_tensor.unset_fake_temporarily():
                self._record["graphs"].append({"source": name, "inputs": self._encode(output.example_inputs())})
            self._record["config"] = {name: getattr(config, name) for name in self._config_names}
            self._save()
        return original(output, graph, *args, **kwargs)

    def _on_module(self, path: str, module: Any) -> None:
        modules = self._record["modules"]
        if module is None:
            modules.append({"source": f"generated/inductor{len(modules)}.py", "inputs": None})
            shutil.copyfile(path, self._folder / modules[-1]["source"])
            self._save()
            return
        number, call = len(modules) - 1, module.call

        def recorded(args: list[Any]) -> Any:
            given = list(args)
            with recording("the inputs of a reproducer"):
                modules[number]["inputs"] = self._encode(args)
                self._save()
            outputs = call(args)
            self._touched[number] = [*outputs, *given]
            return outputs

        module.call = recorded

    def finish(self, phase: str, disagreement: Disagreement | None, in_float32: bool) -> None:
        self._record.update(phase=phase, in_float32=in_float32, wrong=disagreement and self._locate(disagreement))
        self._save()

    def _locate(self, disagreement: Disagreement) -> Message:
        """Finds the wrong tensor among what the modules returned or wrote to."""
        wrong: Message = {"rtol": disagreement.rtol, "atol": disagreement.atol}
        for number, tensors in self._touched.items():
            addresses = list(map(storage_address, tensors))
            if storage_address(disagreement.actual) in addresses:
                place = {"module": number, "position": addresses.index(storage_address(disagreement.actual))}
                expected = self._encode([disagreement.expected])[0]
                wrong.update(place, view=_geometry(disagreement.actual), expected=expected)
                break
        return wrong
