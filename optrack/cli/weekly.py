import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import datetime, timezone
from pathlib import Path

import click

from optrack import Database, NoVerdict
from optrack.cli.check import check_command
from optrack.cli.out import say
from optrack.cli.run_options import SuiteCommand
from optrack.model.errors import EXIT_OK


@contextmanager
def _new_folder(reports: Path, now: datetime) -> Iterator[Path]:
    """It is the latest from the start, so that a job that breaks never leaves last week's report in that place."""
    reports.mkdir(parents=True, exist_ok=True)
    with (reports / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NoVerdict(f"another job is still writing to {reports}.") from None
        folder = Path(tempfile.mkdtemp(prefix=f"{now:%Y-%m-%dT%H%M%SZ}-", dir=reports))
        folder.chmod(0o755)
        (reports / "latest").unlink(missing_ok=True)
        (reports / "latest").symlink_to(folder.name)
        yield folder


def _publish(report: Path) -> None:
    text = report.read_text(encoding="utf-8") if report.exists() else ""
    click.echo(text, nl=False)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(text)


def _accept(db: Database, checked: Path) -> None:
    document = json.loads(checked.read_bytes())
    for run in [db.get_run(check["new"]["id"]) for check in document.get("checks", [document])]:
        if not run.accepted:
            say(f"Accepted {db.accept(run).title} as the new baseline.")


@click.command(cls=SuiteCommand, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[ARGUMENTS OF CHECK]...", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def weekly_command(context: click.Context, arguments: tuple[str, ...], args: tuple[str, ...]) -> int:
    """Check today's stack, keep the reports, and accept the run if nothing is wrong.

    It takes the arguments of `optrack check`, and exits as that does. With --quick or --trial it accepts nothing.
    Each job gets a folder in $OPTRACK_REPORTS, or in ./reports, where `latest` links to the newest.
    """
    now = datetime.now(timezone.utc)
    with _new_folder(Path(os.environ.get("OPTRACK_REPORTS") or "reports"), now) as folder:
        reports = [f"--report={folder}/report.{suffix}" for suffix in ("md", "html", "xml", "csv")]
        # Without --accept: a lost database must give no verdict, not a green first baseline.
        tickets = [f"--tickets={folder}/tickets"] * ("--diagnose" in arguments)
        words = ["--json", f"--label=weekly-{now:%G-W%V}", *reports, *tickets, *arguments, "--", *args]
        with check_command.make_context("check", words, parent=context.parent) as check:
            with (folder / "check.json").open("w", encoding="utf-8") as file, redirect_stdout(file):
                code = int(check_command.invoke(check))
            _publish(folder / "report.md")
            if code == EXIT_OK and not (check.params["quick"] or check.params["trial"]):
                _accept(check.params["db"], folder / "check.json")
    say(f"weekly: exit {code}; the reports are in {folder}", err=True)
    return code
