"""Builds a sample kernel with a real compiler."""

import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from real import fetched


@pytest.fixture
def built(tmp_path):
    def build(compiler, tool, cache, name, file=None, edit=lambda module: module, **changes):
        (source,) = Path(cache).glob(f"*/{name}.{compiler.stage}")
        module, file = edit(source.read_bytes()), file or source.name
        asked = compiler.build_of(json.loads(source.with_suffix(".json").read_text()), module)._replace(**changes)
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / file).write_bytes(module)
        command = [fetched(f"{tool}/{compiler.program}"), *compiler.arguments(file, asked)]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        binary = next(((folder / out).read_bytes() for out in compiler.outputs(file) if (folder / out).exists()), b"")
        stats = compiler.statistics(name, binary, asked, done.stdout)
        return SimpleNamespace(module=module, build=asked, binary=binary, log=done.stdout, stats=stats)

    return build
