from pathlib import Path

import pytest
from real import outcomes_of, results_of, suite, without_optrack, write

pytestmark = pytest.mark.workers


def test_every_kind_of_result(optrack):
    arguments = suite("""
        import unittest

        @pytest.fixture
        def broken_setup():
            raise OSError("no fixture")

        @pytest.fixture
        def broken_teardown():
            yield
            raise OSError("no teardown")

        def test_pass(capsys):
            print('{"event": "reply", "outcome": "fail"}')
            assert capsys.readouterr().out
        def test_fail():
            print("[shared] words")
            assert 1 == 2
        def test_setup(broken_setup): pass
        def test_teardown(broken_teardown): pass
        def test_skip(): pytest.skip("not here")
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        def test_exit(): pytest.exit("enough")
        class TestOld(unittest.TestCase):
            def test_sub(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 1)
    """)
    write("suite/test_broken.py", "import no_such_module")
    assert optrack("run", *arguments).code == 1
    assert outcomes_of(optrack) == {
        **{
            "test_pass": "pass",
            "test_skip": "skip",
            "test_xfail": "xfail",
            "test_xpass": "xpass",
            "test_strict": "xpass",
        },
        **dict.fromkeys(["test_fail", "test_setup", "test_teardown", "TestOld::test_sub", "test_broken.py"], "fail"),
        "test_exit": "crash",
    }
    assert "No module named 'no_such_module'" in results_of(optrack)["test_broken.py"]["message"]
    assert "[shared] words" in optrack("show", 1, "test_it.py::test_fail").out


def test_parameters_say_what_separates_pass_from_fail(optrack):
    arguments = suite("""
        @pytest.mark.parametrize("heads", [4, 8])
        @pytest.mark.parametrize("head_dim", [64, 96])
        def test_attention(heads, head_dim):
            assert not (os.environ.get("NEW") and head_dim == 96), "wrong"
    """)
    reply = optrack("run", *arguments, "--matrix", "NEW=@unset,1")
    assert "2 cases differ between the 2 runs" in reply.out and "NEW=unset" in reply.out
    assert "head_dim=96 only" in optrack("flips").out


@pytest.mark.torch
def test_a_torch_mismatch_is_described(optrack):
    arguments = suite("""
        import torch
        def test_columns():
            wrong = torch.ones(4, 64)
            wrong[:, 3::16] = 0
            torch.testing.assert_close(wrong, torch.ones(4, 64))
    """)
    optrack("run", *arguments)
    assert "every 16th column, from 3; all zero" in optrack("show", 1, "test_it.py::test_columns").out


def test_a_filtered_test_has_not_vanished_and_a_deleted_one_has(optrack):
    arguments = suite("def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    write("suite/test_other.py", "def test_d(): pass")
    optrack("run", *arguments)
    suite("def test_a(): pass\ndef test_b(): pass")
    optrack("run", "--pytest", "suite/test_it.py", "--", "-k", "test_a")
    flips = optrack("flips", "--json").json
    assert ([(flip["case"], flip["change"]) for flip in flips["flips"]], flips["not_compared"]) == (
        [("test_it.py::test_c", "vanished")],
        2,
    )


def test_tests_are_chosen_by_name(optrack):
    arguments = suite("@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): pass\ndef test_ab(): pass")
    assert optrack("list", "test_it.py::test_a", *arguments).out.split() == [
        "test_it.py::test_a[1]",
        "test_it.py::test_a[2]",
    ]
    reply = optrack("run", "test_it.py::test_z", *arguments)
    assert reply.code == 2 and "has no test" in reply.err


def test_no_tests_only_skips_and_bad_arguments_are_never_green(optrack):
    assert optrack("run", *suite("")).code == 3
    skipped = optrack("run", *suite("def test_a(): pytest.skip('no GPU')"))
    assert skipped.code == 3 and "no GPU" in skipped.out
    wrong = optrack("run", *suite("def test_a(): pass"), "--", "--no-such-flag")
    assert wrong.code == 2 and "--no-such-flag" in wrong.err


def test_the_pytest_command_runs_that_test_under_the_toggle(optrack):
    arguments = suite("""
        @pytest.mark.parametrize("word", ["a b", "$c"])
        def test_word(word): assert os.environ.get("WORD") != word
    """)
    optrack("run", *arguments, "--env", "WORD=$c")
    assert "1 failed in" in without_optrack(optrack, "test_it.py::test_word[$c]")


def test_items_that_share_an_id_all_run_and_the_worst_wins(optrack):
    arguments = suite("def test_a(): assert False, 'the first'\ndef test_b(): open('ran', 'w')")
    write("suite/conftest.py", "def pytest_collection_modifyitems(items): items[1]._nodeid = items[0].nodeid")
    assert optrack("run", *arguments).code == 1
    assert outcomes_of(optrack) == {"test_a": "fail"} and Path("ran").exists()
