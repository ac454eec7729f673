-- Format 1 of an optrack database. Query the views at the end: they are the stable interface.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so an id in a ticket keeps its meaning
    uid TEXT NOT NULL UNIQUE,              -- the same in every database that the run is merged into
    label TEXT,
    purpose TEXT NOT NULL,                 -- run, check or bisect
    engine TEXT NOT NULL,                  -- builtin, pytorch, pytest, lit or import
    complete INTEGER NOT NULL,
    started TEXT NOT NULL,                 -- UTC; runs are ordered by (started, id)
    stack TEXT NOT NULL,                   -- JSON; null is unknown
    env TEXT NOT NULL,                     -- JSON; null is unset on purpose
    config TEXT NOT NULL,                  -- JSON
    selection TEXT NOT NULL,               -- JSON: what was asked for
    options TEXT NOT NULL,                 -- JSON: what --resume needs
    warnings TEXT NOT NULL,                -- JSON list
    stopped TEXT,                          -- why it is incomplete
    planned INTEGER NOT NULL,
    plan_id INTEGER REFERENCES case_lists(id),  -- what it set out to run
    found_id INTEGER REFERENCES case_lists(id)  -- all that the selection held, before sharding or a budget
);

CREATE TABLE cases (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    op TEXT,
    dtype TEXT,
    sample INTEGER,
    params TEXT                            -- JSON: a pytest test's parameters
);

-- One row for each case of a run: the verdict, with the figures of its worst attempt.
-- Whatever runs can share is an id, which keeps a passing row under 100 bytes.
CREATE TABLE results (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    suite_id INTEGER NOT NULL REFERENCES phrases(id),
    outcome TEXT NOT NULL,
    kind TEXT,
    flaky INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    bad_attempts INTEGER NOT NULL,
    order_dependent INTEGER NOT NULL,
    expected_failure INTEGER NOT NULL,
    sample INTEGER,                        -- where a whole test stopped
    ms INTEGER NOT NULL,
    error_ratio REAL,                      -- largest error over tolerance
    inputs_id INTEGER REFERENCES inputs(id),
    output_hash INTEGER,
    reference_hash INTEGER,
    kernels_id INTEGER REFERENCES kernel_sets(id),
    cause_id INTEGER REFERENCES phrases(id),
    detail_id INTEGER REFERENCES details(id),
    PRIMARY KEY (run_id, case_id)
) WITHOUT ROWID;

-- Every attempt of the cases that had more than one. A lone attempt is its row in results.
CREATE TABLE attempts (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    number INTEGER NOT NULL,
    role TEXT NOT NULL,                    -- first, repeat, confirm or replay
    outcome TEXT NOT NULL,
    kind TEXT,
    expected_failure INTEGER NOT NULL,
    sample INTEGER,
    ms INTEGER NOT NULL,
    error_ratio REAL,
    inputs_id INTEGER REFERENCES inputs(id),
    output_hash INTEGER,
    reference_hash INTEGER,
    kernels_id INTEGER REFERENCES kernel_sets(id),
    cause_id INTEGER REFERENCES phrases(id),
    detail_id INTEGER REFERENCES details(id),
    PRIMARY KEY (run_id, case_id, number)
) WITHOUT ROWID;

-- Cases that have started and not finished. After a dead machine, these are the suspects.
CREATE TABLE journal (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    starts INTEGER NOT NULL,
    PRIMARY KEY (run_id, case_id)
) WITHOUT ROWID;

-- Kept by the triggers below, so that listing runs never scans their results.
CREATE TABLE counts (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    suite_id INTEGER NOT NULL REFERENCES phrases(id),
    outcome TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (run_id, suite_id, outcome)
) WITHOUT ROWID;

CREATE TRIGGER count_insert AFTER INSERT ON results BEGIN
    INSERT INTO counts VALUES (new.run_id, new.suite_id, new.outcome, 1)
    ON CONFLICT (run_id, suite_id, outcome) DO UPDATE SET n = n + 1;
END;

CREATE TRIGGER count_delete AFTER DELETE ON results BEGIN
    UPDATE counts SET n = n - 1 WHERE (run_id, suite_id, outcome) = (old.run_id, old.suite_id, old.outcome);
END;

CREATE TRIGGER count_update AFTER UPDATE OF outcome ON results BEGIN
    UPDATE counts SET n = n - 1 WHERE (run_id, suite_id, outcome) = (old.run_id, old.suite_id, old.outcome);
    INSERT INTO counts VALUES (new.run_id, new.suite_id, new.outcome, 1)
    ON CONFLICT (run_id, suite_id, outcome) DO UPDATE SET n = n + 1;
END;

-- The next five tables are shared between runs, and found by a hash of their content.
CREATE TABLE phrases (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, text TEXT NOT NULL);

CREATE TABLE inputs (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, description TEXT NOT NULL);

CREATE TABLE case_lists (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    names BLOB NOT NULL                    -- zlib of a JSON list
);

CREATE TABLE details (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    message TEXT NOT NULL,
    log_hash INTEGER REFERENCES texts(hash),
    mismatch_count INTEGER,
    mismatch_total INTEGER,
    max_abs,                               -- a number, or the text 'nan', which SQLite has no number for
    max_rel,
    elements TEXT                          -- JSON: where the output is wrong, and how
);

CREATE TABLE kernel_sets (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    rules INTEGER NOT NULL,                -- the version of the hashing rules
    artifacts TEXT NOT NULL                -- JSON: [[kernel, stage, hash], ...]
);

-- Logs, and the kernel stages that were kept, compressed with zlib.
CREATE TABLE texts (hash INTEGER PRIMARY KEY, content BLOB NOT NULL);

CREATE TABLE baselines (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL UNIQUE REFERENCES runs(id),
    accepted TEXT NOT NULL
);

CREATE TABLE known_issues (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash INTEGER NOT NULL UNIQUE,
    pattern TEXT NOT NULL,
    issue TEXT NOT NULL,
    ways TEXT NOT NULL,                    -- JSON list of failure kinds; empty for any
    device TEXT,
    stack_field TEXT,
    low TEXT,
    high TEXT,
    note TEXT,
    created TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0    -- grows with each edit, and is odd while removed; the higher wins a merge
);

-- The uids of runs that were folded into another or pruned (null), so that a merge does not bring them back.
CREATE TABLE absorbed (uid TEXT PRIMARY KEY, run_id INTEGER) WITHOUT ROWID;

-- A search that is under way, with the run of each step, so that it can resume.
CREATE TABLE bisections (key TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;

CREATE VIEW v_runs AS
SELECT id AS run, label, purpose, engine, iif(complete, 'complete', 'incomplete') AS status, started,
    json_extract(stack, '$.device') AS device, json_extract(stack, '$.device_name') AS device_name,
    json_extract(stack, '$.torch') AS torch, json_extract(stack, '$.torch_commit') AS torch_commit,
    json_extract(stack, '$.triton') AS triton, json_extract(stack, '$.triton_commit') AS triton_commit,
    json_extract(stack, '$.driver') AS driver, json_extract(stack, '$.agama') AS agama,
    json_extract(stack, '$.igc') AS igc, json_extract(stack, '$.compiler') AS compiler, env, config, planned,
    (SELECT coalesce(sum(n), 0) FROM counts WHERE run_id = runs.id AND outcome IN ('pass', 'xpass')) AS passed,
    (SELECT coalesce(sum(n), 0) FROM counts WHERE run_id = runs.id AND outcome IN ('fail', 'crash', 'timeout')) AS bad,
    id IN (SELECT run_id FROM baselines) AS accepted
FROM runs;

CREATE VIEW v_results AS
SELECT r.run_id AS run, c.name AS "case", c.op, c.dtype, coalesce(c.sample, r.sample) AS sample, s.text AS suite,
    r.outcome, r.kind, r.flaky, r.attempts, r.bad_attempts, r.ms / 1000.0 AS seconds, r.error_ratio,
    d.message, d.mismatch_count, d.mismatch_total, d.max_abs, d.max_rel, p.text AS cause, i.description AS inputs,
    iif(r.output_hash IS NULL, NULL, printf('%x', r.output_hash)) AS output_hash
FROM results r
JOIN cases c ON c.id = r.case_id
JOIN phrases s ON s.id = r.suite_id
LEFT JOIN details d ON d.id = r.detail_id
LEFT JOIN phrases p ON p.id = r.cause_id
LEFT JOIN inputs i ON i.id = r.inputs_id;

CREATE VIEW v_failures AS
SELECT v.run, u.started, u.device_name, u.triton_commit, u.driver, u.igc, u.env,
    v."case", v.outcome, v.kind, v.flaky, v.cause, v.message
FROM v_results v JOIN v_runs u USING (run)
WHERE v.outcome IN ('fail', 'crash', 'timeout') AND u.purpose != 'bisect';

CREATE VIEW v_known_issues AS
SELECT id, pattern, issue, ways AS kinds, device, stack_field, low, high, note, created
FROM known_issues WHERE revision % 2 = 0;
