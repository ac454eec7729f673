"""The stack as `torch.utils.collect_env` describes it, which every ticket in PyTorch's trackers is asked to include."""

import re

from optrack.backends.intel_stack import agama_of
from optrack.importers.parsed import ParsedFile

OPENING = "PyTorch version: "
#: Its description of the CPU and its lists of packages take most of them.
_MOST_LINES = 400
_VERSION = r"\d[\w.+~:-]{0,100}"
#: Looks ahead for the commit in a version such as 3.7.2+git5fcc14d9.
_COMMIT = r"(?=\S{{0,100}}\+git(?P<{}_commit>[0-9a-f]{{7,40}})|)"
_TRITON = r"\[(?:pip3?|conda)\] (?:pytorch-)?triton(?:-xpu|-rocm)?(?:==| +)"
_XPU = r"[-*] \[\d+\] _XpuDeviceProperties\(name="
#: The groups are named after the stack's fields.
_LINES = [
    re.compile(pattern)
    for pattern in (
        rf"{OPENING}{_COMMIT.format('torch')}(?P<torch>{_VERSION})",
        rf"{_TRITON}{_COMMIT.format('triton')}(?P<triton>{_VERSION})",
        r"OS: (?P<os>(?!Could not).{1,200}?)(?: \([^()]*\))?$",
        r"Python version: (?P<python>\d+\.\d+\.\d+)",
        r"Python platform: Linux-(?P<kernel>\S{1,100}?)-(?:x86_64|aarch64)",
        rf"[-*] (?:libze1|level[-_]zero):\s+(?P<level_zero>{_VERSION})",
        rf"[-*] intel[-_]opencl(?:-icd)?:\s+(?P<runtime>{_VERSION})",
        rf"{_XPU}'(?P<device_name>[^']+)'(?:.*? driver_version='(?P<driver>[^']+)')?",
        r"(?:GPU models and configuration: )?GPU \d+: (?P<device_name>.{1,200})",
        rf"Nvidia driver version: (?P<driver>{_VERSION})",
    )
]


class CollectEnv:
    def __init__(self, report: ParsedFile) -> None:
        self._report = report
        self.lines_left = 0

    def add(self, line: str) -> None:
        self.lines_left = _MOST_LINES if line.startswith(OPENING) else self.lines_left - 1
        match = next(filter(None, (form.match(line) for form in _LINES)), None)
        found = match.groupdict() if match else {}
        for name, value in {**found, "agama": agama_of(None, found.get("runtime"))}.items():
            # A second value already makes the field unknown.
            if value and len(values := self._report.described.setdefault(name, set())) < 2:
                values.add(value)
