"""Finds and masks secrets. Whatever is stored or shown passes through here; workers get the real values."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache

#: Stands for a secret. In a case id it carries a tag, as in `<secret:1a2b3c4d>`.
HIDDEN = "<secret>"
_MASKED = re.compile(r"<secret(?::[0-9a-f]{8})?>")
#: A shorter value would match other text by chance.
_SHORTEST = 6
#: A piece of a secret is masked from this length on, and from the second if it could be ordinary words.
_PIECE, _PIECE_OF_WORDS = 8, 12

_WORDS = r"token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|license|secret)[_-]?key"
_SECRET_NAME = re.compile(rf"(^|[_.-])({_WORDS}|auth|pwd_hash)([_.-]|$)|[_-]key$|token$|password$", re.IGNORECASE)
_PLACE_NAME = re.compile(r"[_.-](?:file|path|dir|home|sock|socket)$", re.IGNORECASE)
_VALUE = r"[^\s&#'\"<>,;)\]}\\]"
# The last group of each form is the secret. Every repeat is bounded or ends the form, so long lines stay quick.
_FORMS = (
    (r"://[^/\s:@<>]{0,200}:([^/\s<>]{1,2000})@", 0),
    (r"(?<!ssh)://(?!git@)([^/\s:@<>]{1,2000}(?=:?@)|[^/\s:@<>]{20,2000}(?=:<secret))", 0),
    (rf"[?&][\w-]{{0,40}}(?:{_WORDS}|auth|sig|signature|(?<=[?&])key)=({_VALUE}+)", re.I),
    (rf"(?:{_WORDS})=(?![0-9]{{1,7}}\b|None\b|False\b|\$)({_VALUE}{{{_SHORTEST},}})", re.I),
    (rf"(?:{_WORDS})['\"]? ?[:=] ?['\"](?!\$)([^\s'\"<>]{{{_SHORTEST},2000}})['\"]", re.I),
    # A header or a line of YAML. After `token:` an ordinary word is prose, so there it takes a digit.
    (
        rf"(?:passw(?:or)?d|-token|api[_-]?key): (?![$<])({_VALUE}{{{_SHORTEST},}})(?![^\s'\"\\,}}]| \w)",
        re.I,
    ),
    (rf"(?:{_WORDS}): (?=[a-z_-]{{0,200}}[0-9])(?![0-9]{{1,7}}\b)({_VALUE}{{8,}})", re.I),
    (rf"--[\w-]{{0,40}}(?:{_WORDS}) (?!-)({_VALUE}{{{_SHORTEST},}})", re.I),
    (r"(?:\bBearer|Authorization['\"]?: ['\"]?(?:Basic|token)) ([\w.~+/=-]{12,})", 0),
    (r"(?<![A-Za-z0-9_])((?:gh[pousr]_|hf_)[A-Za-z0-9]{16,}|(?:github_pat_|glpat-|xox[bap]-)[\w-]{16,})", 0),
    (r"\b(sk-(?:[a-z]{2,8}-(?:api\d\d-)?)?[A-Za-z0-9_]{16}[\w-]*|AKIA[0-9A-Z]{16})", 0),
    (r"(?<![\w-])(eyJ[\w-]{10,2000}\.eyJ[\w.-]+)", 0),
    (r"PRIVATE KEY-----([\sA-Za-z0-9+/=]{16,})", 0),
)
#: Most text holds none of these, and is spared the forms.
_HINTS = (
    *("://", "token", "secret", "passw", "passph", "credential", "key", "auth", "sig", "bearer"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "hf_", "github_pat_", "glpat-", "xox", "sk-", "akia", "eyj"),
)


@cache
def _compiled_forms() -> list[re.Pattern[str]]:
    return [re.compile(form, flags) for form, flags in _FORMS]


def _replace(text: str, known: Iterable[str], stand_in: Callable[[str], str]) -> str:
    def hide(match: re.Match[str]) -> str:
        start, end = (position - match.start() for position in match.span(1))
        return match[0][:start] + stand_in(match[1]) + match[0][end:]

    lowered = text.lower()
    # The forms come first, so that an id is masked alike whether or not the shell holds its secret.
    for form in _compiled_forms() if any(map(lowered.__contains__, _HINTS)) else ():
        text = form.sub(hide, text)
    for value in sorted(filter(text.__contains__, known), key=len, reverse=True):
        parts = re.split(f"({_MASKED.pattern})", text)
        text = "".join(part if n % 2 else part.replace(value, stand_in(value)) for n, part in enumerate(parts))
    return text


@lru_cache(maxsize=16)
def _pieces_of(known: frozenset[str]) -> tuple[set[str], re.Pattern[str]]:
    """All of the shortest pieces, and a pattern for the stretches of a text that are made of their characters."""
    pieces = {secret[start : start + _PIECE] for secret in known for start in range(len(secret) - _PIECE + 1)}
    characters = re.escape("".join(set("".join(known))))
    return pieces, re.compile(f"[{characters}]{{{_PIECE},}}")


def _spans_of_pieces(text: str, known: frozenset[str]) -> list[list[int]]:
    pieces, stretches = _pieces_of(known)
    spans: list[list[int]] = []
    for stretch in stretches.finditer(text):
        for start in range(stretch.start(), stretch.end() - _PIECE + 1):
            if text[start : start + _PIECE] not in pieces:
                continue
            if spans and start < spans[-1][1]:
                spans[-1][1] = start + _PIECE
            else:
                spans.append([start, start + _PIECE])
    return spans


def _without_pieces(text: str, known: frozenset[str]) -> str:
    """pytest, a terminal or a line's limit leaves only the ends of a long value, or breaks it in two."""
    kept, position = [], 0
    for start, end in _spans_of_pieces(text, known):
        is_cut = text.startswith("...", end) or text.endswith("...", 0, start)
        if is_cut or end - start >= _PIECE_OF_WORDS or any(map(str.isdigit, text[start:end])):
            kept += [text[position:start], HIDDEN]
            position = end
    return "".join([*kept, text[position:]])


def mask(text: str, known: Iterable[str] = ()) -> str:
    """Without the known values or any sizeable piece of one, and without anything that has the form of a secret."""
    secrets = frozenset(known)
    text = _replace(text, secrets, lambda _: HIDDEN)
    return _without_pieces(text, secrets) if any(secrets) else text


@lru_cache(maxsize=1024)
def _tagged(secret: str) -> str:
    # A slow hash, since a password may be short enough to guess from a quick one.
    tag = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), b"optrack", 2_000)
    return f"<secret:{tag[:4].hex()}>"


def mask_id(case: str, known: Iterable[str] = ()) -> str:
    """As `mask`, but ids that differ only in their secrets stay distinct, and each reads the same in every run.

    Pieces stay: no runner shortens an id, and a test must not be renamed for sharing a word with a password.
    """
    return _replace(case, known, _tagged)


def _without_digits(text: str) -> bytes:
    return text.lower().encode(errors="replace").translate(None, b"0123456789")


def may_hold_secrets(texts: Sequence[str], known: Iterable[str] = ()) -> set[str]:
    """The texts that masking could change. One search through all of them is far quicker than one for each."""
    # Without their digits, most of a suite's names are the same.
    batches = ("\n".join(texts[start : start + 2_000]) for start in range(0, len(texts), 2_000))
    words = b"\n".join({word for batch in batches for word in set(_without_digits(batch).split(b"\n"))})
    hints = [hint for hint in (*_HINTS, *map(str.lower, known)) if _without_digits(hint.partition("\n")[0]) in words]
    return {text for hint in hints for text in texts if hint in text.lower()}


def is_masked(text: str) -> bool:
    return _MASKED.search(text) is not None


def _named_secret(name: str, value: str) -> bool:
    # `IGC_DEBUG_KEY=1` is a switch, whatever it is called.
    return _SECRET_NAME.search(name) is not None and value.lower() not in ("", "0", "1", "true", "false")


def is_secret(name: str, value: str) -> bool:
    """By the name of the variable, flag or parameter, or by the form of its value."""
    return _named_secret(name, value) or mask(value) != value


def mask_values(values: Mapping[str, str | None]) -> dict[str, str | None]:
    """A value that holds a secret is hidden whole, so that a rerun can take all of it from the shell."""
    return {name: HIDDEN if value and is_secret(name, value) else value for name, value in values.items()}


def _flag_values(arguments: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Each argument's value, with the flag or the name that it was given to."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, equals, value = argument.partition("=")
        if equals and re.fullmatch(r"[\w.-]+", name):
            yield name, value
        else:
            follows_flag = previous.startswith("--") and "=" not in previous and not argument.startswith("-")
            yield previous * follows_flag, argument


def mask_arguments(arguments: Sequence[str], known: Iterable[str] = ()) -> list[str]:
    values = list(known)
    return [
        argument.removesuffix(value) + HIDDEN if _named_secret(name, value) else mask(argument, values)
        for argument, (name, value) in zip(arguments, _flag_values(arguments), strict=True)
    ]


def _is_path(name: str, value: str) -> bool:
    """SSH_AUTH_SOCK and its like say where a secret is, and a path in a traceback must stay readable."""
    first, slash, _ = value[1:].partition("/")
    # One key in 64 starts with a slash too, but not with the name of a folder.
    in_folder = bool(first and slash) and os.path.isdir(value[0] + first)
    return in_folder or ("/" in value and _PLACE_NAME.search(name) is not None)


def secrets_in(values: Mapping[str, str | None], arguments: Sequence[str] = ()) -> frozenset[str]:
    """The secrets among these variables, parameters and arguments, to be masked wherever they are repeated."""
    found: set[str] = set()

    def note(secret: str) -> str:
        found.add(secret)
        return HIDDEN

    for name, value in (*values.items(), *_flag_values(arguments)):
        if value and _named_secret(name, value) and not _is_path(name, value):
            found.add(value)
        _replace(value or "", (), note)
    return frozenset(secret for secret in found if len(secret) >= _SHORTEST and not is_masked(secret))


@cache
def _secrets_of(environment: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return secrets_in(dict(environment))


def shell_secrets() -> frozenset[str]:
    return _secrets_of(tuple(os.environ.items()))
