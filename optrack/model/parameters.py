"""The secrets among a test's parameters. Names such as `token` and `sort_key` mostly hold ordinary values."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from optrack.model.secrets import HIDDEN, is_secret, mask, mask_id, secrets_in
from optrack.model.text import printable

_SHOWN_CHARACTERS = 80
#: Among a test's own parameters a short password is no chance match, though it would be in a log.
_SHORTEST_IN_ID = 4
_ALWAYS_SECRET = re.compile(r"passw|passphrase|pwd|secret|credential|(?:api|access|private|license)[_-]?key", re.I)


def is_credential(name: str, value: str) -> bool:
    # With a stand-in for the value, so that only the name is judged.
    if not is_secret(name, "value") or not is_secret(name, value) or value in ("None", "yes", "no"):
        return False
    if _ALWAYS_SECRET.search(name):
        return True
    if not re.fullmatch(r"[\w.~+/=:-]+", value, re.ASCII):
        return False
    mixed = bool(re.search("[0-9]", value) and re.search("[A-Za-z]", value))
    if name.lower().endswith("key"):
        return mixed and len(value) >= 16
    return len(value) >= (8 if mixed else 16)


@lru_cache(maxsize=4096)
def _secrets_of(name: str, value: str) -> frozenset[str]:
    found = secrets_in({name if is_credential(name, value) else "": value})
    # An id and a traceback spell a value with escapes.
    return found | {secret.encode("unicode_escape").decode() for secret in found}


def parameter_secrets(parameters: Mapping[str, str]) -> frozenset[str]:
    return frozenset(secret for name, value in parameters.items() for secret in _secrets_of(name, value))


def id_secrets(parameters: Mapping[str, str]) -> set[str]:
    short = (
        value for name, value in parameters.items() if len(value) >= _SHORTEST_IN_ID and is_credential(name, value)
    )
    return {*parameter_secrets(parameters), *short}


def mask_test_id(name: str, known: Collection[str], own: Collection[str]) -> str:
    # A password such as "login" must not take a bite out of `test_login`.
    function, bracket, parameters = name.partition("[")
    return mask_id(function, known) + bracket + mask_id(parameters, {*known, *own})


def shown_parameters(parameters: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    return {
        name: HIDDEN if is_credential(name, value) else printable(mask(value, secrets))[:_SHOWN_CHARACTERS]
        for name, value in parameters.items()
    }
