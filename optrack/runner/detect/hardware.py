"""What a driver team asks first about a machine. None of it is part of the stack, so it makes no two stacks differ."""

import grp
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from optrack.model.secrets import HIDDEN, mask_arguments, shell_secrets
from optrack.model.text import printable

#: PCI's classes of display controllers and of processing accelerators.
_GPU_CLASSES = ("0x03", "0x12")
_ISCSI_LOGIN = re.compile(r"(?<=iscsi:)[^@\s]+(?=@)")


def _text(file: Path) -> str:
    with suppress(OSError):
        return printable(file.read_text(errors="replace").strip())
    return ""


def _pci_id(card: Path) -> str:
    vendor, device, revision = (_text(card / name).removeprefix("0x") for name in ("vendor", "device", "revision"))
    return f"{card.name} [{vendor}:{device}] (rev {revision or 'unknown'})"


def _driver(card: Path) -> str:
    name = (card / "driver").resolve().name if (card / "driver").exists() else "none"
    return f"{card.name} {name} {_text(card / 'driver/module/version')}".strip()


def _nodes(folder: Path) -> Iterator[str]:
    with suppress(OSError):
        for node in sorted(folder.iterdir()):
            if not node.is_dir():
                status = node.stat()
                group = str(status.st_gid)
                with suppress(KeyError):
                    group = grp.getgrgid(status.st_gid).gr_name
                yield f"{stat.filemode(status.st_mode)} {group} {node.name}"


def _boot_parameters(line: str) -> str:
    # What follows `--` is for the first process, and not for the kernel.
    words = re.findall(r'(?:"[^"]*"|\S)+', _ISCSI_LOGIN.sub(HIDDEN, line.partition(" -- ")[0]))
    return " ".join(mask_arguments(words, shell_secrets()))


def hardware(root: Path = Path("/")) -> dict[str, str]:
    """A value has one line for each card or node, and is empty where the machine shows none."""
    cards = sorted(f.parent for f in root.glob("sys/bus/pci/devices/*/class") if _text(f).startswith(_GPU_CLASSES))
    return {
        "pci": "\n".join(map(_pci_id, cards)),
        "kernel_driver": "\n".join(map(_driver, cards)),
        "dri": "\n".join(_nodes(root / "dev/dri")),
        "boot": _boot_parameters(_text(root / "proc/cmdline")),
    }
