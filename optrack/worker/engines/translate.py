"""Turns many modules of LLVM IR into SPIR-V or PTX, and imports Triton once for all of them."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

from .. import llvm
from ..channel import Channel, Message, Refusal
from ..engine import Engine


class TranslateEngine(Engine):
    requests = ("translate",)

    def __init__(self, channel: Channel, setup: Message) -> None:
        super().__init__(channel, {**setup, "device": "cpu"})
        try:
            import triton  # noqa: F401
        except ImportError as error:
            raise Refusal(f"It has no Triton ({error}).") from error

    def translate(self, module: str, output: str) -> Message:
        """In a child, since a module that LLVM cannot take ends the process."""
        if (child := os.fork()) == 0:
            try:
                llvm.translate(Path(module), dict(self.setup["metadata"]), Path(output))
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        return {"made": os.waitpid(child, 0)[1] == 0}


ENGINE = TranslateEngine
