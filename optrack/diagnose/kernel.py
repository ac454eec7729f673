"""Writes a kernel's module and the compiler's exact lines into a folder, and tries those lines."""

import tempfile
from pathlib import Path

from optrack.backends.vendors import COMPILERS
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.reproduction import Rebuild
from optrack.runner.commands import run_supervised
from optrack.runner.recompile.building import attempt_to_build, file_name
from optrack.runner.recompile.tool import choose_tool
from optrack.runner.request import Request
from optrack.runner.target import environment


def rebuild(request: Request, kernel: Kernel, module: bytes, folder: Path) -> Rebuild:
    """`kernel` is as its run recorded it. Without the compiler, the lines are those that the run used."""
    compiler, file = COMPILERS[kernel.stage], file_name(kernel)
    (folder / file).write_bytes(module)
    again = kernel.first_try and compiler.retry(kernel.build, kernel.first_try, "")
    lines = [[compiler.program, *compiler.arguments(file, build)] for build in filter(None, [kernel.build, again])]
    try:
        env = environment(request.target)
        tool = choose_tool(request.target, [kernel.stage], env)
        with tempfile.TemporaryDirectory() as place:
            attempt = attempt_to_build(
                Kernel(*kernel[:4]),
                module,
                Path(place),
                lambda arguments, at: run_supervised([tool.path, *arguments], env, at, request.timeout),
            )
    except (InputError, OSError) as error:
        return Rebuild(file, lines, untried=str(error))
    return Rebuild(file, lines, tool.versions, attempt)
