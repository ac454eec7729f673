"""Writes a kernel's module and the compiler's exact lines into a folder, and tries those lines."""

from contextlib import closing
from pathlib import Path

from optrack.backends.vendors import COMPILERS
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.reproduction import Rebuild
from optrack.runner.request import Request
from optrack.runner.scratch import Scratch
from optrack.runner.target import environment
from optrack.runner.toolchain import calls_of, choose_toolchain, file_name


def rebuild(request: Request, kernel: Kernel, module: bytes, folder: Path) -> Rebuild:
    """`kernel` is as its run recorded it. Without the compiler, the lines are those that the run used."""
    compiler, file = COMPILERS[kernel.stage], file_name(kernel)
    (folder / file).write_bytes(module)
    lines = [[compiler.program, *arguments] for arguments in calls_of(kernel)]
    try:
        toolchain = choose_toolchain(request.target, [kernel.stage], environment(request.target))
        with closing(Scratch()) as scratch:
            attempt = toolchain.within(scratch).build(kernel, module, request.timeout, scratch.watch)
    except (InputError, OSError) as error:
        return Rebuild(file, lines, untried=str(error))
    return Rebuild(file, lines, toolchain.versions, attempt)
