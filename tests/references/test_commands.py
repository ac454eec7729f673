"""Makes docs/commands.md from the commands' own help."""

from collections import defaultdict

import click
from manual import commands, hold_page_to

INTRODUCTION = """# Commands

<!-- scripts/reference writes this page from the commands' help. -->

`optrack COMMAND --help` prints the same text. A value in square brackets is the default. `optrack --version` prints the
version.
"""
#: An option that this many commands share is listed once, at the end.
SHARED_BY = 3


def options(command):
    for option in command.params:
        if record := isinstance(option, click.Option) and option.get_help_record(click.Context(command)):
            extra = option.get_help_extra(click.Context(command))
            remarks = [f"[{extra['default']}]"] if "default" in extra else []
            remarks += [f"Default: ${name}." for name in extra.get("envvars", ())]
            remarks += ["Required."] if option.required else []
            yield " ".join(
                filter(None, [f"- `{record[0]}`" + ":" * bool(option.help or remarks), option.help, *remarks])
            )


def names(some, every):
    others = [name for name in every if name not in some]
    if len(others) < len(some):
        return "every command" + (f" but {names(others, every)}" if others else "")
    return " and ".join(filter(None, [", ".join(f"`{name}`" for name in some[:-1]), f"`{some[-1]}`"]))


def page():
    every, users = dict(commands()), defaultdict(list)
    for name, command in every.items():
        for line in options(command):
            users[line].append(name)
    shared = defaultdict(list)
    for line, some in users.items():
        if len(some) >= SHARED_BY or some == ["run", "check"]:
            shared[tuple(some)].append(line)
    parts = [INTRODUCTION.strip()]
    for name, command in every.items():
        arguments = [piece for piece in command.collect_usage_pieces(click.Context(command))[1:] if piece]
        own = [line for line in options(command) if tuple(users[line]) not in shared]
        parts += [f"## `{' '.join([name, *arguments])}`", " ".join(command.help.split()), "\n".join(own)]
    parts.append("## Shared options")
    for some, lines in shared.items():
        parts += [f"### For {names(some, every)}", "\n".join(lines)]
    return "\n\n".join(filter(None, parts)) + "\n"


def test_the_reference_of_commands_is_current():
    hold_page_to("commands.md", page())
