from pathlib import Path
from typing import Any

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK
from optrack.model.text import plural


@click.command()
@click.argument("run")
@click.argument("case")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--budget", metavar="10m", default="10m", help="Stop after this time, with the best result so far.")
@click.option("--good", metavar="RUN", help="The good side. Default: the nearest run in which the case passed.")
@click.option("--good-tool", metavar="PATH", help="An ocloc or ptxas with which the result must still work.")
@click.option("--good-device", metavar="DEVICE", help="For wrong values: a device on which the result must pass.")
@click.option("--tool", metavar="PATH", help="The ocloc or ptxas that fails. Default: the run's.")
@click.option("--arch", metavar="ARCH", help="The architecture to build for. Default: the run's.")
@click.option("--python", metavar="PATH", help="The Python whose Triton made the kernel. Default: the run's.")
@click.option("--llir", metavar="FILE", help="The kernel's LLVM IR, if it is neither stored nor beside the module.")
@click.option("--llvm-reduce", metavar="PATH", help="Default: the oldest on PATH that reads the IR.")
@db_option
@json_option
def reduce_command(run: str, case: str, folder: Path, db: Database, as_json: bool, **flags: Any) -> int:
    """Shrink a CASE that failed in RUN: a kernel that does not build, or a launch that gives wrong values."""
    made = db.reduce(run, case, folder, progress=Messages(), **flags)
    if as_json:
        emit_json({**vars(made), "folder": str(folder)})
    else:
        say(made.sentence, bold=True)
        say(made.error, indent=2)
        say(f"Wrote {plural(len(made.files), 'file')} to {folder}; {made.script} shows the failure.")
    return EXIT_NO_VERDICT if made.stopped == "interrupted" else EXIT_OK
