-- What format 2 adds to schema.sql.

-- The case's output differs from one execution to the next, as with atomics, so it cannot drift.
ALTER TABLE results ADD COLUMN output_varies INTEGER NOT NULL DEFAULT 0;
ALTER TABLE attempts ADD COLUMN output_varies INTEGER NOT NULL DEFAULT 0;

-- The attempt passed only after the suite's own retry.
ALTER TABLE attempts ADD COLUMN flaky INTEGER NOT NULL DEFAULT 0;

-- The tests that the suite's own filter left out. They are among those of found_id.
ALTER TABLE runs ADD COLUMN deselected_id INTEGER REFERENCES case_lists(id);

-- When the issue was added or last reopened, and the id of the newest run at that time.
ALTER TABLE known_issues ADD COLUMN opened TEXT NOT NULL DEFAULT '';
ALTER TABLE known_issues ADD COLUMN opened_after INTEGER NOT NULL DEFAULT 0;
UPDATE known_issues SET opened = created,
    opened_after = coalesce((SELECT max(id) FROM runs WHERE started <= known_issues.created), 0);

-- JSON: for each kernel that a GPU vendor's compiler builds, its input's hash, its flags and its statistics.
ALTER TABLE kernel_sets ADD COLUMN kernels TEXT NOT NULL DEFAULT '[]';

-- The Triton launches of each case of a run that recorded them. A case that made none has a row too.
CREATE TABLE launches (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    -- JSON: for each launch its kernel, grid and arguments, and the hashes in texts of its code and its memory.
    launches TEXT NOT NULL,
    -- JSON: how many were not recorded, by the reason.
    left_out TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id)
);

-- The answer of a search that has ended, such as the pass that exposes a failure.
CREATE TABLE findings (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    case_name TEXT NOT NULL,
    question TEXT NOT NULL,
    -- JSON: the culprit, a sentence, a diff and a workaround.
    finding TEXT NOT NULL,
    symptom TEXT NOT NULL,
    -- JSON: every stack on which the search saw the failure.
    stacks TEXT NOT NULL,
    created TEXT NOT NULL
);
