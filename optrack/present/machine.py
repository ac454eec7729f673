"""The ticket's sections on the machine, and on what it said when the case crashed, hung or lost its device."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from optrack.model.results import Crash
from optrack.model.runs import Run
from optrack.model.text import clipped, listing
from optrack.present.markdown_syntax import fenced, inline

_TITLES = {"pci": "PCI id", "kernel_driver": "Kernel driver", "dri": "/dev/dri", "boot": "Boot parameters"}
_MOST_CHARACTERS = 6_000


def _described(facts: Mapping[str, str]) -> str:
    values = {title: facts.get(name) or "none found" for name, title in _TITLES.items()}
    return "\n".join(f"{title:17}" + value.replace("\n", "\n" + " " * 17) for title, value in values.items())


def _machines(run: Run) -> Iterator[str]:
    hosts = defaultdict[str, list[str]](list)
    for host, facts in run.options.machines.items():
        hosts[_described(facts)].append(host)
    if not hosts:
        yield inline(f"The PCI id, kernel driver, /dev/dri and boot parameters were not recorded in {run.title}.")
    if len(run.options.machines) > 1:
        yield "The run was spread over several machines."
    for described, names in hosts.items():
        yield from (inline(f"On {listing(names)}:"), fenced(described))


def machine_sections(run: Run, crash: Crash | None, log: str) -> Iterator[str]:
    """Blocks of Markdown. `log` is the case's stored log."""
    yield "## Machine"
    yield from _machines(run)
    if crash:
        parts = {
            "Kernel log": crash.describe_kernel_log(),
            "Python stack": crash.python_stack or "There is none from a signal; any traceback is in log.txt.",
            "Native backtrace": crash.describe_backtrace(),
        }
        yield "## What the machine said"
        for title, text in parts.items():
            yield from (f"{title}:", fenced(clipped(text, _MOST_CHARACTERS)))
    elif "\nKernel log: " in f"\n{log}":
        # Earlier releases kept all three only at the end of the log.
        yield from ("## What the machine said", fenced(log[-3 * _MOST_CHARACTERS :]))
