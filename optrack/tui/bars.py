"""The line of tabs at the top and the line of keys at the bottom. Both take clicks."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding

from optrack.tui.lines import Lines
from optrack.tui.styles import Line, width_of

#: Some text, and the action that a click on it runs.
Item = tuple[Line, str]


class Bar(Lines, can_focus=False):
    _left: Sequence[Item] = ()
    _right: Sequence[Item] = ()
    _by_need: Sequence[Item] = ()

    def set_items(self, left: Sequence[Item], right: Sequence[Item], by_need: Sequence[Item] = ()) -> None:
        """What does not fit is dropped from the end of the left side, or of `by_need`, its items in another order."""
        if (left, right) != (self._left, self._right):
            self._left, self._right, self._by_need = left, right, by_need or left
            self.show(1, lambda _: [span for line, _ in self._placed() for span in line])

    def _placed(self) -> list[Item]:
        room, placed = self.width - sum(width_of(line) for line, _ in self._right), []
        for item in self._by_need:
            if width_of(item[0]) > room:
                break
            room -= width_of(item[0])
            placed.append(item)
        return [*(item for item in self._left if item in placed), ([(" " * room, "")], ""), *self._right]

    async def on_click(self, event: events.Click) -> None:
        x = event.x
        for line, action in self._placed():
            if 0 <= x < width_of(line) and action:
                await self.app.run_action(action, self.screen)
            x -= width_of(line)


def key_name(binding: Binding) -> str:
    return binding.key_display or binding.key.replace(",", " ")


def key_item(binding: Binding) -> Item:
    return [(f" {key_name(binding)}", "accent bold"), (f" {binding.description} ", "")], binding.action
