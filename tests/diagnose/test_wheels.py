"""`bisect --wheels`, with real pip on small wheels."""

import importlib.util
import sys
import zipfile
from pathlib import Path

import pytest
from real import write
from toy_engine import Shell

from optrack.diagnose.bisection.wheels import _in_order
from optrack.engines import ENGINES
from optrack.model.errors import InputError


def wheel(version, code="", folder="wheels", name="probed", tag="py3-none-any", day=1):
    Path(folder).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-{tag}.whl"), "w") as archive:
        for file, text in files.items():
            archive.writestr(zipfile.ZipInfo(file, (2026, 1, day, 0, 0, 0)), text)


def order():
    return [build.name for build in _in_order(Path("wheels"))]


def test_builds_go_by_version_and_those_of_one_version_by_date():
    for day, version in enumerate(["3.10", "3.9+gitff", "3.9+git00", "3.9rc1"], 1):
        wheel(version, day=day)
    wheel("3.10", tag="cp27-none-any")
    assert order() == ["probed 3.9rc1", "probed 3.9+gitff", "probed 3.9+git00", "probed 3.10"]
    wheel("3.9+gitaa", day=2)
    with pytest.raises(InputError, match="which was built first"):
        order()


def test_several_packages_need_a_subfolder_for_each_build():
    for folder in ("wheels/10", "wheels/9"):
        wheel("1", folder=folder)
        wheel("1", folder=folder, name="other")
    assert order() == ["9", "10"]
    wheel("1"), wheel("1", name="other")
    with pytest.raises(InputError, match="subfolder"):
        order()


@pytest.mark.workers
def test_a_wheel_for_another_python_is_skipped_and_nothing_is_installed(optrack, monkeypatch):
    monkeypatch.setitem(ENGINES, "shell", Shell("shell"))
    write("cases", f"it: {sys.executable} -c 'import probed'")
    wheel("0", "assert False")
    wheel("1")
    wheel("2", tag="cp27-none-any")
    wheel("3")
    wheel("4", "assert False")
    reply = optrack("bisect", "it", "--engine", "shell=cases", "--wheels", "wheels", "--good", 1, "--json")
    assert reply.json["culprit"] == "probed 4" and importlib.util.find_spec("probed") is None
    assert [step["state"] for step in reply.json["steps"]] == ["pass", "exception", "untestable", "pass"]
