"""Writes the commit into each wheel and sdist, which have no repository to ask."""

import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self.folder = tempfile.TemporaryDirectory()
        if version != "editable":
            written = Path(self.folder.name, "commit.txt")
            written.write_text(runpy.run_path(f"{self.root}/optrack/config/commit.py")["commit"]() + "\n")
            build_data["force_include"][str(written)] = "optrack/config/commit.txt"

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()
