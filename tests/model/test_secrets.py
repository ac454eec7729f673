import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from real import suite, write
from reports import junit

from optrack.model.secrets import mask, mask_arguments, mask_id, secrets_in


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("GET https://me:hunter2@host/x failed", "GET https://me:<secret>@host/x failed"),
        ("https://me:p@ss@host/x", "https://me:<secret>@host/x"),
        ("https://abc123@host", "https://<secret>@host"),
        ("https://host/?a=1&access_token=abc&b=2", "https://host/?a=1&access_token=<secret>&b=2"),
        ("token = 'correct-horse'", "token = '<secret>'"),
        ("pytest --hf-token correct-horse -x", "pytest --hf-token <secret> -x"),
        ("Authorization: Bearer abcdefgh12345678", "Authorization: Bearer <secret>"),
        ("X-Api-Key: zzTOPsecret99\npassword: plainword", "X-Api-Key: <secret>\npassword: <secret>"),
        ("key hf_" + "a" * 30, "key <secret>"),
    ],
)
def test_secrets_are_masked_once_and_for_all(text, masked):
    assert mask(text) == mask(masked) == masked
    assert mask_id(mask_id(text)) == mask_id(text)


@pytest.mark.parametrize(
    "text",
    [
        "test_decode[max_token=131072-pad_token=None]",
        "ssh://git@host/repo https://host:8080/a@b",
        "test_mask-attention-with-a-long-name test_hf_Bert_large_inference_float16",
        "error: expected token 'foo'",
        "unexpected token: identifier; password: required for this",
    ],
)
def test_ordinary_text_stays(text):
    assert mask(text) == text


KEY = "Zq8xK2mW9vB4nR7tY1cL5pD3sF6gH0jA"


def test_every_sizeable_piece_of_a_known_secret_is_masked():
    for start in range(len(KEY) - 7):
        for end in range(start + 8, len(KEY) + 1):
            assert mask(f"got '{KEY[start:end]}'.", [KEY]) == "got '<secret>'."
    assert mask(f"{KEY[:15]}\n{KEY[15:]}", [KEY]) == "<secret>\n<secret>"


@pytest.mark.parametrize("secret", [KEY, "correct-horse-battery-staple-and-more", "]^-\\" + KEY])
def test_a_secret_as_pytest_shortens_it(secret):
    with pytest.raises(AssertionError) as failure:
        assert secret == "x" * 40
    masked = mask(str(failure.value), [secret])
    assert "<secret>" in masked and secret[4:10] not in masked and secret[-6:] not in masked


def test_a_word_that_a_secret_holds_stays():
    assert mask("the password of test_login", ["my_password_123"]) == "the password of test_login"
    assert mask_id("test_a[float32-128]", ["float32-128-Zq8x"]) == "test_a[float32-128]"


def test_a_slash_does_not_make_a_secret_a_path(tmp_path):
    paths = {"SSH_AUTH_SOCK": "/gone/agent.1234", "APP_CREDENTIALS": f"{tmp_path}/a.json", "TOKEN_FILE": "ci/a/token"}
    secrets = {"AWS_SECRET_ACCESS_KEY": f"/{KEY}", "A_KEY": f"/aB/{KEY}", "B_KEY": f"//{KEY}", "PASSWORD": "/hunter2"}
    assert secrets_in(paths | secrets) == set(secrets.values())


def test_masked_ids_stay_distinct():
    assert len({mask_id(f"test[https://me:{word}@host]") for word in ("one", "two", "two")}) == 2


def test_arguments():
    given = ["-k", "token", "--api-key", "x1", "--token=x2", "--url=https://x3@host", "-x"]
    assert mask_arguments(given) == [*given[:3], "<secret>", "--token=<secret>", "--url=https://<secret>@host", "-x"]


def everything_stored_and_shown(optrack):
    shown = [optrack("show", "--json").out, *(optrack("report", "--format", f).out for f in ("md", "html", "csv"))]
    return "".join(shown) + Path("results.db").read_bytes().decode("latin-1")


def test_a_suite_gets_its_secrets_and_a_rerun_says_which_it_lacks(optrack, monkeypatch):
    arguments = suite("""
        def test_a(request):
            raise OSError(f"{request.config.option.hub_token} {os.environ['TRITON_REMOTE']} {os.environ['MY_KEY']}")
    """)
    write("suite/conftest.py", "def pytest_addoption(parser): parser.addoption('--hub-token')")
    monkeypatch.setenv("TRITON_REMOTE", "https://LEAK-one@host")
    for word in ("LEAK-two", "LEAK-three"):
        optrack("run", *arguments, "--env", "MY_KEY=LEAK-four", "--", f"--hub-token={word}")
    text = everything_stored_and_shown(optrack)
    assert "OSError: <secret> https://<secret>@host <secret>" in text and "LEAK" not in text
    lacking = optrack("run", *arguments, "--env", "MY_KEY=<secret>")
    assert lacking.code == 2 and "MY_KEY held a secret" in lacking.err
    lacking = optrack("run", *arguments, "--", "--hub-token=<secret>")
    assert lacking.code == 2 and "--hub-token" in lacking.err


def test_imported_messages_are_masked(optrack):
    for number, inside in enumerate(["pass", '<failure message="OSError: https://me:LEAK@host/?token=LEAK"/>']):
        optrack("import", write(f"{number}.xml", junit({"test_a.py::test_a": inside})))
    text = everything_stored_and_shown(optrack)
    assert "https://me:<secret>@host" in text and "LEAK" not in text


def test_the_migration_masks_what_format_1_stored(optrack):
    dump = (Path(__file__).parents[2] / "db/format-1.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect("results.db")) as connection:
        connection.executescript(dump.replace("test_decode[64]", "test_decode[https://me:LEAK@host]"))
        connection.executescript("""UPDATE details SET message = 'https://LEAK@host';
            UPDATE runs SET env = '{"TRITON_REMOTE": "https://host/?token=LEAK"}',
                options = '{"args": ["--token=LEAK"]}'""")
    optrack("merge")
    text = everything_stored_and_shown(optrack)
    assert mask_id("test_decode[https://me:LEAK@host]") in text and "LEAK" not in text


def test_the_migration_spells_a_secret_parameter_as_a_run_does(optrack):
    arguments = suite("@pytest.mark.parametrize('api_key', ['LEAK1234efgh'])\ndef test_a(api_key): pass")
    dump = (Path(__file__).parents[2] / "db/format-1.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect("results.db")) as connection:
        connection.executescript(dump)
        row = "test_it.py::test_a[LEAK1234efgh]", '{"api_key": "LEAK1234efgh"}'
        connection.execute("UPDATE cases SET name = ?, params = ? WHERE name LIKE '%test_decode%'", row)
        connection.commit()
    optrack("run", *arguments)
    assert len(optrack("history", "test_it.py::test_a", "--json").json["history"]) > 1
    assert "LEAK" not in everything_stored_and_shown(optrack)
