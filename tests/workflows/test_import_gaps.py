"""What a series of imports must not lose sight of."""

import pytest
from reports import junit, write

OLD = {"test_a.py::test_one": "pass", "test_a.py::test_two": "pass"}


def week(optrack, number, outcomes, *options):
    """The exit code of its comparison."""
    file = write(f"{number}.xml", junit(outcomes))
    assert optrack("import", file, "--date", f"2026-01-{number:02}", *options).code == 0
    return optrack("flips").code


def off_by(error):
    figures = f"Mismatched elements: 1 / 80 (1.2%)\nGreatest absolute difference: {error} at index (1,)"
    return f'<failure message="AssertionError: Tensor-likes are not close!">{figures}</failure>'


def test_a_new_file_that_failed_and_is_missing_is_unproven(optrack):
    week(optrack, 1, OLD)
    assert optrack("baseline", "accept", "latest").code == 0
    assert week(optrack, 2, {**OLD, "test_b.py::test_new": "fail"}) == 1
    assert week(optrack, 3, OLD) == 3
    assert week(optrack, 4, OLD) == 3
    assert optrack("baseline", "accept", "latest", "--force").code == 0
    assert week(optrack, 5, OLD) == 0


def test_the_failure_of_another_job_is_not_missed(optrack):
    week(optrack, 1, OLD)
    assert optrack("baseline", "accept", "latest").code == 0
    week(optrack, 2, {"test_b.py::test_other": "fail"})
    assert week(optrack, 3, OLD) == 0


@pytest.mark.parametrize("folder", ["", "unit/"])
def test_a_fuller_path_keeps_the_bound_on_a_failure(optrack, folder):
    def failing(folder, error):
        return {folder + test: outcome for test, outcome in (OLD | {"test_a.py::test_two": off_by(error)}).items()}

    week(optrack, 1, failing("", 1.0))
    assert optrack("baseline", "accept", "latest", "--force").code == 0
    assert week(optrack, 2, failing(folder, 9.0)) == 0
    assert optrack("baseline", "accept", "latest").code == 0
    assert week(optrack, 3, failing(folder, 81.0)) == 1
