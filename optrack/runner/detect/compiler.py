"""The C++ compiler that Inductor would call."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from optrack.runner.detect.tools import content_hash, output_of


def compiler_name(env: Mapping[str, str]) -> str:
    return env.get("CXX", "g++")


def compiler_stack(env: Mapping[str, str]) -> dict[str, str | None]:
    program = shutil.which(compiler_name(env), path=env.get("PATH"))
    version = program and output_of([program, "--version"], env)
    if not program or not version:
        return {}
    # g++ is only a driver, and CXX may be a wrapper around it; cc1plus does the compiling.
    back_end = output_of([program, "-print-prog-name=cc1plus"], env) or ""
    files = [program, *([back_end] if os.path.isabs(back_end) and os.path.isfile(back_end) else [])]
    return {"compiler": version.partition("\n")[0], "compiler_build": content_hash([Path(file) for file in files])}
