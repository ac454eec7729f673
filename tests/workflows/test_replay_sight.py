from contextlib import nullcontext

import pytest

from optrack.model.errors import NoVerdict
from optrack.model.runs import Run
from optrack.workflows.replay_sight import Sight, refuse_unseen_changes

FROM_SOURCE = Sight("ttir", has_source=True)


@pytest.mark.parametrize(
    ("field", "old", "new", "sight", "advice"),
    [
        ("driver", "1.6.33578+15", "1.6.33578+42", Sight(), None),
        ("driver", "1.6.35096+9", "1.14.37435+1", Sight(), None),
        ("driver", "550.54", "570.86.15", Sight(), None),
        ("driver", "1.6.33578+15", "1.6.35096+9", Sight(), "other code for that driver. Run the check without"),
        ("driver", "1.6.35096+9", "1.6.35096+8", FROM_SOURCE, "without --quick"),
        ("driver", "1.14.37435+1", "1.15.39122", Sight("binary"), "without --quick"),
        ("ocloc_build", "a", "b", Sight(), "without --quick"),
        ("ocloc_build", "a", "b", Sight(through_ocloc=True), None),
        ("ocloc_build", "a", "b", Sight("ttir", True, True), "Leave out --from ttir"),
        ("triton", "3.6", "3.7", FROM_SOURCE, None),
        ("triton", "3.3", "3.4", Sight("ttir"), "without --quick"),
        ("triton", "3.3", "3.4", Sight(), "without --quick"),
    ],
)
def test_a_replay_vouches_only_across_what_it_goes_through(field, old, new, sight, advice):
    with pytest.raises(NoVerdict, match=advice) if advice else nullcontext():
        refuse_unseen_changes(Run({field: old}, "builtin"), Run({field: new}, "builtin"), sight)
