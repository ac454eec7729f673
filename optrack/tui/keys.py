"""Keys that several screens have. The tooltip, or else the description, is the line in the help and the palette."""

from textual.binding import Binding

PAIR = [
    Binding("b", "app.pick(0)", "Base", tooltip="Choose the base run"),
    Binding("n", "app.pick(1)", "New", tooltip="Choose the new run"),
    Binding("left_square_bracket", "app.shift(1, -1)", "New run: one older", key_display="[", show=False),
    Binding("right_square_bracket", "app.shift(1, 1)", "New run: one newer", key_display="]", show=False),
    Binding("left_curly_bracket", "app.shift(0, -1)", "Base run: one older", key_display="{", show=False),
    Binding("right_curly_bracket", "app.shift(0, 1)", "Base run: one newer", key_display="}", show=False),
    Binding("x", "app.swap", "Swap the two runs", show=False),
]
REPORT = Binding("W", "app.act('report')", "Report", tooltip="Write a report of the two runs")
RERUN = Binding("r", "app.act('rerun')", "Rerun", tooltip="Rerun the case or cluster")
MARK = Binding("m", "app.act('mark_known')", "Mark", tooltip="Mark as a known issue")
BISECT = Binding("B", "app.act('bisect')", "Bisect", tooltip="Bisect toggles or LLVM passes")
BUNDLE = Binding("w", "app.act('bundle')", "Bundle", tooltip="Write a bundle for a ticket")
ACTIONS = [
    RERUN,
    MARK,
    BISECT,
    BUNDLE,
    Binding("y", "app.act('copy')", "Copy repro", tooltip="Copy the repro command"),
    Binding("R", "app.act('rerun_changed')", "Rerun toggled", tooltip="Rerun with a toggle changed"),
    REPORT,
    Binding("Y", "app.act('copy_native')", "Copy the repro command without optrack", show=False),
]


def by_need(bindings: list[Binding]) -> list[Binding]:
    """The order in which keys get a place in a narrow footer. Enter is tried without being told."""
    return sorted(bindings, key=lambda binding: (binding not in (MARK, BISECT, BUNDLE), binding.key == "enter"))
