import pytest

from optrack.compare import query
from optrack.model.errors import InputError

CASES = ["cat:float16:1", "cat:bfloat16:10", "_chunk_cat:float64:7", "T:bool:0", "t:bool", "a.py::test[x-1]"]
FIELDS = query.case_fields(str)


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("op:cat*", [0, 1]),
        ("op:*cat dtype:flo", [0, 2]),
        ("op:T", [3]),
        ("op:_ch", [2]),
        ("sample:1", [0]),
        ("CAT -dtype:float16,bf", [2]),
        ("cat:float", [0, 2]),
        ("[x-1]", [5]),
        ("op:a.py", [5]),
        ("op: - dtype:,", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_terms_choose_cases(text, chosen):
    assert query.select(query.parse(text, FIELDS), FIELDS, CASES) == [CASES[n] for n in chosen]


def test_a_key_of_another_screen_is_refused_and_not_ignored():
    with pytest.raises(InputError, match="No change: here; use op: dtype: sample:"):
        query.parse("change:fixed", FIELDS)
