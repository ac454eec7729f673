"""--version and the shells' completion."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from real import commit, git, tool, write

ROOT = Path(__file__).parents[2]


@pytest.mark.workers
def test_the_version_names_the_commit_of_a_checkout_and_of_all_that_is_made_from_it(tmp_path):
    def version(folder):
        command = [sys.executable, "-m", "optrack", "--version"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.split()[-2:]

    shutil.copytree(ROOT / "optrack", "checkout/optrack")
    shutil.copytree(ROOT / "scripts", "checkout/scripts")
    for name in ("pyproject.toml", "README.md", ".gitattributes", ".gitignore"):
        shutil.copy(ROOT / name, "checkout")
    git(tmp_path, "init"), git(tmp_path, "commit", "--allow-empty", "--message", "somebody else's")
    assert version("checkout") == ["commit", "unknown"]
    git("checkout", "init")
    expected = ["commit", commit("checkout", "ours")[:7]]
    assert version("checkout") == expected

    git("checkout", "archive", "--output", tmp_path / "archive.zip", "HEAD")
    # With no option, the wheel is made from the sdist.
    for options in (["--outdir", "by-sdist"], ["--wheel", "--outdir", "direct"]):
        command = [sys.executable, "-m", "build", "--no-isolation", *options, "checkout"]
        subprocess.run(command, check=True, capture_output=True)
    for made in ("archive.zip", *Path("by-sdist").glob("*.whl"), *Path("direct").glob("*.whl")):
        with zipfile.ZipFile(made) as archive:
            assert archive.namelist().count("optrack/config/commit.txt") == 1
            archive.extractall(f"{made}.unpacked")
        assert version(f"{made}.unpacked") == expected
    with tarfile.open(next(Path("by-sdist").glob("*.tar.gz"))) as sdist:
        assert sum(name.endswith("commit.txt") for name in sdist.getnames()) == 1

    write("checkout/README.md", "changed")
    assert version("checkout") == ["commit", f"{expected[1]}-dirty"]


def in_shell(shell, script):
    env = {**os.environ, "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    done = subprocess.run([shell, "-c", script], env=env, capture_output=True, text=True)
    assert done.stderr == ""
    return [line.split("\t")[0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    "line, offered",
    [
        ("bis", ["bisect"]),
        ("tools in", ["install"]),
        ("run --verbose --recom", ["--recompile"]),
        ("runs --db ", ["files"]),
    ],
)
def test_bash_completes_commands_flags_and_files(line, offered):
    write("optrack.toml", "broken = ")
    words = " ".join(f"'{word}'" for word in line.split(" "))
    script = f"""
        eval "$(_OPTRACK_COMPLETE=bash_source optrack)"
        compopt() {{ [ "$2" = default ] && COMPREPLY=(files); }}
        COMP_WORDS=(optrack {words}); COMP_CWORD={len(line.split(" "))}
        _optrack_completion optrack; printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    assert in_shell("bash", script) == offered
    assert os.listdir() == ["optrack.toml"]


@pytest.mark.tools
def test_fish_and_zsh_complete():
    script = (
        "_OPTRACK_COMPLETE=fish_source optrack | source; complete -C 'optrack bis'; complete -C 'optrack run --recom'"
    )
    assert in_shell(tool("fish"), script) == ["bisect", "--recompile"]
    script = """
        compdef() { echo $2 }; _describe() { print -l -- ${${(P)3}%%:*} }
        eval "$(_OPTRACK_COMPLETE=zsh_source optrack)"
        words=(optrack run --recom); CURRENT=3; _optrack_completion
    """
    assert in_shell(tool("zsh"), script) == ["optrack", "--recompile"]
