"""A suite's test ids as optrack stores and shows them, and the way back to the ids that its workers know."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from optrack.model.cases import glob_matches, is_glob
from optrack.model.parameters import id_secrets, mask_test_id, parameter_secrets
from optrack.model.secrets import is_masked, mask_id

#: What SQLite, UTF-8 or a command line cannot carry.
_UNSAFE = re.compile("[\0\ud800-\udfff]")
_TAG = re.compile(r"<secret:[0-9a-f]{8}>")


def _safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


class SuiteNames:
    def __init__(self, listed: Mapping[str, Any], known: frozenset[str]) -> None:
        """`listed` is a worker's answer to `collect`; `known` holds the secrets of its variables and arguments."""
        self._listed, self._known = {key: value for key, value in listed.items() if key != "parameters"}, known
        parameters: Mapping[str, Mapping[str, str]] = listed.get("parameters", {})
        #: Those of every test's parameters, since a traceback quotes the decorator that lists them all.
        self.secrets = frozenset(secret for own in parameters.values() for secret in parameter_secrets(own))
        self._shown: dict[str, str] = {}
        self._real: dict[str, str] = {}
        everything = {*listed["cases"], *listed["excluded"]}
        for real in sorted(everything):
            shown = self._spell(real, id_secrets(parameters.get(real, {})))
            while shown != real and (shown in everything or shown in self._real):
                shown += "+"
            self._shown[real], self._real[shown] = shown, real

    def _spell(self, name: str, own: Collection[str]) -> str:
        return _safe(mask_test_id(name, self._known, own))

    def shown(self, name: str) -> str:
        """For an id in either spelling, or a pattern."""
        if name in self._shown or name in self._real:
            return self._shown.get(name, name)
        spelled = self._spell(name, self.secrets)
        if is_glob(name) and not any(glob_matches(spelled, case) for case in self._real):
            return mask_id(spelled, self.secrets)
        return spelled

    def real(self, case: str) -> str:
        if case in self._real or not is_masked(case):
            return self._real.get(case, case)
        # Another host, or the shell that began the run, took a value for a secret that is none here.
        form = re.compile("(.+?)".join(map(re.escape, _TAG.split(case))), re.DOTALL)
        matches = filter(None, map(form.fullmatch, self._shown))
        return next((match[0] for match in matches if mask_id(match[0], match.groups()) == case), case)

    def listing(self, asked: Collection[str]) -> dict[str, Any]:
        """The answer to `collect` as it may leave the host, with the names that the user asked for."""
        lists = {key: self._listed[key] for key in ("cases", "excluded", "scope")} | {"names": asked}
        return {**self._listed, **{key: list(map(self.shown, names)) for key, names in lists.items()}}
