import math

import pytest

from optrack import InputError, Options
from optrack.model.options import RANGES, check_number


@pytest.mark.parametrize("name", RANGES)
def test_a_range_takes_its_ends_and_nothing_beyond_them(name):
    _, least, most = RANGES[name]
    for value in (least, most, None):
        check_number(name, value)
    for value in (least - 1, most + 1, math.nan, math.inf, -math.inf, 10**5000, "3", True, [3], 3j):
        with pytest.raises(InputError, match=f"^{name} must be a "):
            check_number(name, value)


@pytest.mark.parametrize(
    "given", [{"repeat": 10**9}, {"repeat": 1.5}, {"jobs": 1025}, {"timeout": math.inf}, {"env": ["A=1"]}]
)
def test_the_api_refuses_what_the_command_line_does(given):
    with pytest.raises(InputError, match=f"^{min(given)} "):
        Options(**given)


@pytest.mark.parametrize("flag", ["--repeat=10001", "--jobs=1025", "--timeout=nan", "--timeout=inf", "--timeout=0"])
def test_the_command_line(optrack, flag):
    refused = optrack("run", flag)
    assert refused.code == 2 and flag[2:].partition("=")[0] in refused.err
