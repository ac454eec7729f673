"""Follows the manual as a reader would, and holds the output that it shows to what the commands print."""

import os
import re
import select
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from manual import ROOT, commands
from real import fetched, tool, wait_until, write

import optrack
from optrack.config.settings import load

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "db/README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
BETWEEN_STEPS = "=== next step"


def blocks(page, *languages):
    return re.findall(rf"(?s)```({'|'.join(languages)})\n(.*?)```", page.read_text(encoding="utf-8"))


def steps(page, *languages):
    """Each piece of shell, with the output that the page shows for it, if it shows any."""
    for language, block in blocks(page, *languages):
        if language == "sh":
            yield block, None
        else:
            yield from re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)


def fits(shown, printed):
    """A line of … stands for any lines, and a … within a line for any part of it."""
    lines = (
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )
    return bool(re.fullmatch("".join(lines), printed))


def follow(some_steps):
    """They run in one shell, in which the only commands that may fail are those whose output is shown."""
    script = "".join(
        f"set {'-e' if shown is None else '+e'}\n{command}\necho '{BETWEEN_STEPS}'\n" for command, shown in some_steps
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(["bash", "-c", f"exec 2>&1\n{script}"], env=env, stdout=subprocess.PIPE, encoding="utf-8")
    *outputs, rest = done.stdout.split(f"{BETWEEN_STEPS}\n")
    assert len(outputs) == len(some_steps), rest
    for (command, shown), printed in zip(some_steps, outputs, strict=True):
        assert shown is None or fits(shown, printed), f"$ {command}\n{printed}"


def test_shown_output_may_leave_out_only_what_it_marks():
    assert fits("…\nb … d\n…\n", "a\nb c d\n")
    assert not any(fits(shown, "a\nb c d\n") for shown in ("b c d\n", "…\nb c\n", "a … d\n", "…\nb c d\n…\na\n"))


@pytest.mark.torch
def test_the_readme_prints_what_it_shows():
    *printing, (tui, _) = steps(ROOT / "README.md", "console")
    follow(printing)

    keyboard, line = os.openpty()
    screen = bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 1 << 16))
        return text in screen

    process = subprocess.Popen([sys.executable, "-m", *tui.split()], stdin=line, stdout=line, stderr=line)
    try:
        wait_until(lambda: shows(b"lerp:float16:0"))
        os.write(keyboard, b"q")
        wait_until(lambda: shows(b"1 regressed") and process.poll() == 0)
    finally:
        process.kill()


@pytest.mark.tools
def test_the_walk_through_can_be_followed_to_its_end(monkeypatch):
    # The page's `tools install` then finds them there, and fetches nothing.
    Path("tools").mkdir()
    for name in ("triton-intel", "igc-old", "igc-new"):
        Path("tools", name).symlink_to(fetched(name).absolute())
    monkeypatch.setenv("PATH", os.path.dirname(tool("llvm-reduce-22")), prepend=os.pathsep)
    follow(list(steps(ROOT / "docs/walkthrough.md", "sh", "console")))


@each_page
def test_the_examples_use_commands_and_options_that_exist(page):
    every = dict(commands())
    for shell, _ in steps(page, "sh", "console"):
        for line in re.findall(r"(?m)^optrack (\w.*)", shell):
            words = shlex.split(line.partition(" | ")[0], comments=True)
            length = 1 if words[0] in every else 2
            command = every[" ".join(words[:length])]
            command.make_parser(click.Context(command, **command.context_settings)).parse_args(words[length:])


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_pages_that_the_code_names_exist():
    files = [file for folder in ("optrack", "tests", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in files for name in re.findall(r"\bdocs/[\w-]+\.md", file.read_text(encoding="utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("settings", [block for page in PAGES for _, block in blocks(page, "toml")], ids=len)
def test_the_examples_of_settings_are_valid(settings):
    file = write("optrack.toml", settings)
    assert load().path == file


def test_the_page_of_the_api_names_all_that_is_exported():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in optrack.__all__ if not re.search(rf"(`|optrack\.){name}[`(]", page)] == []
