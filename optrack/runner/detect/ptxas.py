"""NVIDIA's assembler, of which one Python may hold three."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from optrack.runner.detect.tools import content_hash, output_of


def ptxas_stack(programs: Sequence[str], env: Mapping[str, str]) -> dict[str, str | None]:
    """`programs` are those that the run's kernels may go through; mostly they are one and the same."""
    files = [file for file in dict.fromkeys(Path(program).resolve() for program in programs) if file.is_file()]
    if not files:
        return {}
    found = [re.search(r"\bV(\d+(\.\d+)+)", output_of([str(file), "--version"], env) or "") for file in files]
    versions = dict.fromkeys(match[1] for match in found if match)
    return {"ptxas": ", ".join(versions), "ptxas_build": content_hash(files)}
