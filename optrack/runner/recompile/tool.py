"""Chooses the compiler's program, and finds out which compiler it really runs."""

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from optrack.backends.interface import Compiler
from optrack.backends.tools import content_hash
from optrack.backends.vendors import COMPILERS, backend_building
from optrack.model.errors import InputError
from optrack.model.stack import Stack
from optrack.runner.target import Target


class Tool(NamedTuple):
    compiler: Compiler
    path: str
    #: Only a hash of the program, if no more could be found out.
    versions: Stack


def _located(name: str, env: Mapping[str, str]) -> str | None:
    found = shutil.which(name, path=env.get("PATH"))
    return found and os.path.abspath(found)


def choose_tool(target: Target, stages: Collection[str], env: Mapping[str, str]) -> Tool:
    """`stages` are those of the kernels at hand."""
    on_device = [stage for stage in stages if backend_building(stage).device == target.device.partition(":")[0]]
    fitting = [COMPILERS[stage] for stage in on_device or sorted(stages)]
    named = target.tool or target.stack.tool
    programs = " or ".join(compiler.program for compiler in fitting)
    mixed = InputError(f"The kernels are of more than one vendor. Choose {programs} with --tool.")
    if not named and len(fitting) > 1:
        raise mixed
    path = _located(named or programs, env)
    if path is None:
        where = f"The tool {named} is not an executable file." if named else f"There is no {programs} on PATH."
        raise InputError(f"{where} Name your {programs} with --tool, or with `tool` in a stack of optrack.toml.")
    for compiler in (*fitting, *(other for other in COMPILERS.values() if other not in fitting)):
        if versions := compiler.identify(path, env):
            if compiler not in fitting:
                raise InputError(f"The tool {path} is {compiler.program}, and these kernels need {programs}.")
            return Tool(compiler, path, versions)
    # A compiler that is too broken to say what it is has earned its failures.
    if len(fitting) > 1:
        raise mixed
    return Tool(fitting[0], path, {f"{fitting[0].program}_build": content_hash([Path(path)])})
