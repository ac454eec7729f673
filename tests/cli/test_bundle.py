from real import write
from stored import store_run


def test_a_folder_in_use_is_refused_before_anything_runs(optrack, db):
    store_run(db, {"lerp:float16:0": "fail"})
    notes = write("ticket/notes.txt", "mine")
    reply = optrack("bundle", 1, "lerp:float16:0", "-o", "ticket")
    assert reply.code == 2 and reply.err.startswith("optrack: ") and "not an empty folder" in reply.err
    assert list(notes.parent.iterdir()) == [notes] and notes.read_text() == "mine"
