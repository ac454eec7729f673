from optrack.kernels.side_by_side import NOT_KEPT, side_by_side
from optrack.model.results import Artifact


def shown(before, after):
    return [(row.kind, *(side and tuple(side) for side in row[1:])) for row in side_by_side(before, after, "llir")]


def test_differing_kernels_come_first_with_their_lines_aligned():
    same = Artifact("k0", "llir", 1, b"same")
    before, after = Artifact("k1", "llir", 2, b"load\nret"), Artifact("k1", "llir", 3, b"load\nfence\nret")
    assert shown([same, before], [same, after]) == [
        ("title", (None, "k1.llir"), (None, "k1.llir")),
        ("same", (1, "load"), (1, "load")),
        ("differs", None, (2, "fence")),
        ("same", (2, "ret"), (3, "ret")),
        ("title", (None, "k0.llir"), (None, "k0.llir")),
        ("same", (1, "same"), (1, "same")),
    ]


def test_a_text_that_was_not_kept_is_said_so():
    rows = shown([Artifact("k", "llir", 1)], [Artifact("k", "llir", 2, b"ret")])
    assert rows[1:] == [("same", (None, NOT_KEPT), (1, "ret"))]
