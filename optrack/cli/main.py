"""The entry point. A command's module is imported only when it runs, which keeps --help instant."""

import gc
import importlib
import io
import os
import signal
import sys

import click

from optrack.model.errors import EXIT_FAULT, EXIT_NO_VERDICT, EXIT_USAGE, OptrackError
from optrack.present.faults import logged

#: By this variable a shell asks for its completion script, and the script for the words that fit.
_COMPLETE = "_OPTRACK_COMPLETE"
#: Command: its module in this package, which defines `<command>_command`, and its line in --help.
COMMANDS = {
    "run": ("run", "Run cases and store their results."),
    "check": ("check", "Run, compare with the baseline, and confirm every flip."),
    "weekly": ("weekly", "Check, keep the reports, and accept the run if nothing is wrong."),
    "flips": ("flips", "Show what changed between two runs."),
    "kernels": ("kernels", "Show kernels' code size, registers and spills, or how they changed."),
    "tui": ("flips", "Browse runs, flips and cases in the terminal."),
    "list": ("run", "Show the cases that a selection would run."),
    "runs": ("runs", "List the stored runs."),
    "show": ("show", "Show a run, or one case of it."),
    "history": ("show", "Show one case across all runs."),
    "explain": ("explain", "Say where a case's two runs first differ, and how it is wrong."),
    "bisect": ("bisect", "Find the toggle, commit, stack or pass that flips a case."),
    "diagnose": ("diagnose", "Take new failures to their launch, side, pass and ticket."),
    "bundle": ("diagnose", "Write a ticket, the IR and a reproducer for a case."),
    "reduce": ("diagnose", "Shrink a kernel that fails or spills, or a launch with wrong values."),
    "report": ("flips", "Write a comparison as Markdown, HTML, JUnit or CSV."),
    "baseline": ("baseline", "List, accept or revoke baselines."),
    "label": ("runs", "Change a run's label or note."),
    "known": ("known", "Tie failing cases to tickets."),
    "import": ("importing", "Store results from JUnit files, logs and CI artifacts."),
    "skiplist": ("skiplist", "Write a skip list from a run."),
    "merge": ("importing", "Take in shards and other hosts' databases."),
    "prune": ("prune", "Drop old kernel texts, old runs, or a run that was a mistake."),
    "doctor": ("setup", "Show the stack, and what would stop a run."),
    "tools": ("tools", "Fetch compilers and runtimes, or unpack a driver's .deb files."),
    "init": ("setup", "Write a commented optrack.toml."),
}


def _be_verbose(context: click.Context, _: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        context.obj.verbose = True


def _show_version(context: click.Context, _: click.Parameter, given: bool) -> None:
    if given and not context.resilient_parsing:
        from importlib.metadata import version

        from optrack.config.commit import commit

        click.echo(f"optrack {version('optrack')}, commit {commit()}")
        context.exit()


_VERBOSE = click.Option(
    ["--verbose"], is_flag=True, expose_value=False, callback=_be_verbose, help="Show the commands and workers started."
)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"optrack.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        for each in (command, *getattr(command, "commands", {}).values()):
            each.params += [] if _VERBOSE in each.params else [_VERBOSE]
            for parameter in each.params if ctx.resilient_parsing else ():
                # A shell that asks optrack no longer completes file names by itself, and most values are paths.
                parameter.type = click.Path() if parameter.type in (click.STRING, click.UNPROCESSED) else parameter.type
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=LazyGroup, params=[_VERBOSE], context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    is_eager=True,
    callback=_show_version,
    help="Show the version and commit.",
)
def cli() -> None:
    """What did this commit, driver or toggle break, and which layer did it?

    Exit codes: 0 nothing bad, 1 something bad, 2 wrong usage or input, 3 no verdict, 4 a fault in optrack.
    """


def invoke(arguments: list[str]) -> int:
    """Runs one command line. A command returns its exit code, or None for 0."""
    with logged(arguments) as log:
        try:
            with cli.make_context("optrack", list(arguments), obj=log) as context:
                return int(cli.invoke(context) or 0)
        except click.exceptions.Exit as done:
            return done.exit_code
        except click.ClickException as error:
            error.show()
            return EXIT_USAGE
        except OptrackError as error:
            message, code = log.fault() if error.exit_code == EXIT_FAULT else (f"optrack: {error}", error.exit_code)
        except (KeyboardInterrupt, click.Abort):
            message, code = "optrack: interrupted.", EXIT_NO_VERDICT
        except BrokenPipeError:
            # The reader, such as `head`, has left; Python would complain once more when it flushes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        except OSError as error:
            message, code = log.explain(error)
        except Exception:
            message, code = log.fault()
        click.echo(log.safe(message), err=True)
        return code


def main() -> None:
    if request := os.environ.get(_COMPLETE):
        from click.shell_completion import shell_complete

        sys.exit(shell_complete(cli, {}, "optrack", _COMPLETE, request))
    # A CI job's cancellation and a closed terminal stop a run as cleanly as Ctrl-C, unless under nohup.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    code = invoke(sys.argv[1:])
    # Or Python would search all its modules for cycles, several times, only to free what the exit frees anyway.
    gc.freeze()
    sys.exit(code)
