import shlex
from pathlib import Path

import click

from optrack.cli.out import Messages, say, table
from optrack.config.settings import SETUP_SCRIPT, installed_stacks, tools_folder
from optrack.model.errors import InputError, did_you_mean
from optrack.tools.catalogue import DEBS_TO_DOWNLOAD, TOOLS
from optrack.tools.stacks import ABOUT, fill_from_debs, new_stack


@click.group()
def tools_command() -> None:
    """Fetch compilers and runtimes, or unpack a driver's .deb files.

    Each goes into a folder of its own under $OPTRACK_TOOLS, or else in the user's data folder, and is then a stack
    for --on and `bisect --stacks`. Nothing else is changed. To remove one, delete its folder.
    """


@tools_command.command("list")
def list_tools() -> None:
    """List what can be fetched, and what is installed."""
    home = tools_folder()
    rows = [
        (name, "yes" if (home / name).is_dir() else "no", f"{tool.megabytes} MB", tool.title, tool.licence)
        for name, tool in TOOLS.items()
    ]
    for name in installed_stacks():
        if name not in TOOLS:
            about = home / name / ABOUT
            rows.append((name, "yes", "", about.read_text("utf-8", "replace").strip() if about.is_file() else "", ""))
    table(("name", "installed", "size", "what", "licence"), rows)
    for name, tool in TOOLS.items():
        if tool.needs:
            say(f"\n{name} also fetches {', '.join(tool.needs)}.")
    say(f"\nTheir folder is {home}.")


def _say_how_to_use(name: str, use: str) -> None:
    say(f"Installed {name}. To use it:\n  optrack {use} --on {name}")
    say(f"  source {shlex.quote(str(tools_folder() / name / SETUP_SCRIPT))}    # for every command in this shell")


@tools_command.command("install")
@click.argument("wanted", metavar="NAME... | FILE.deb...", nargs=-1, required=True)
@click.option("--name", metavar="STACK", help="Unpack .deb files into a stack of this name.")
def install_tools(wanted: tuple[str, ...], name: str | None) -> None:
    """Fetch tools by name, or unpack the .deb files of one release of IGC or of Intel's driver."""
    if name is not None:
        if name in TOOLS:
            raise InputError(f"{name} is the name of a tool that optrack fetches. Choose another, such as igc-2.27.")
        if missing := [file for file in wanted if not Path(file).is_file()]:
            raise InputError(f"{missing[0]} is not a file, and --name goes with .deb files.\n{DEBS_TO_DOWNLOAD}")
        with new_stack(name) as folder:
            fill_from_debs(folder, list(map(Path, wanted)), Messages())
        _say_how_to_use(
            name, "run --recompile KERNELS --arch pvc" if (tools_folder() / name / "ocloc").exists() else "run"
        )
        return
    for each in wanted:
        if each.endswith(".deb"):
            raise InputError("Name the stack that these packages make, as in --name igc-2.27.")
        if each not in TOOLS:
            hint = did_you_mean(each, TOOLS) or f" There are {', '.join(TOOLS)}."
            raise InputError(f"There is no tool named {each!r}.{hint}")
    for each in dict.fromkeys(part for tool in wanted for part in (tool, *TOOLS[tool].needs)):
        if (tools_folder() / each).is_dir():
            say(f"{each} is in {tools_folder()} already.")
            continue
        tool = TOOLS[each]
        with new_stack(each) as folder:
            say(f"Fetching {tool.title} {tool.origin}: {' '.join(tool.packages)}", err=True)
            say(f"It takes about {tool.megabytes} MB. Its licence: {tool.licence}.", err=True)
            tool.fill(folder, Messages())
        if each in wanted and not tool.needs:
            _say_how_to_use(each, tool.use)
    for each in (each for each in wanted if TOOLS[each].needs):
        say(f"Installed {each}. To use it:\n  optrack {TOOLS[each].use}")
