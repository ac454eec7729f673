-- What format 3 adds: the log, from which every verdict is made. Pruning never touches it.

-- What a user decided. Acts are applied in the order of `at`, and a merge unites them by their hashes.
CREATE TABLE acts (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    at INTEGER NOT NULL,                   -- microseconds since 1970, and later than any act that it knew of
    kind TEXT NOT NULL,                    -- accept, revoke, add, reopen, remove, move, owner or note
    subject TEXT NOT NULL,                 -- the key of a logged run, or the uid of a known issue's pattern
    details TEXT NOT NULL                  -- JSON
);
CREATE INDEX acts_by_time ON acts (at);

-- Each complete run, other than a follow-up or a step of a bisection.
CREATE TABLE logged_runs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    run_id INTEGER,                        -- it stays when the run is pruned; null if the run was never here
    logged INTEGER NOT NULL,               -- as acts.at
    description TEXT NOT NULL,             -- JSON: the stack, the toggles and what was asked for
    ran BLOB NOT NULL,                     -- zlib of a bit for each case that ran, by its id, the lowest first
    measured BLOB                          -- zlib of JSON: by passing case, its inputs' hash and each measure's values
);

-- Each distinct way in which a case has gone wrong, and its passes that say more than that it passed once.
CREATE TABLE observations (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    case_id INTEGER NOT NULL REFERENCES cases(id),
    passed INTEGER NOT NULL,
    inputs INTEGER,                        -- the hash of its inputs
    observation TEXT NOT NULL              -- JSON: the outcome, the attempts, and each failure's kind, size and cause
);
CREATE INDEX observations_by_case ON observations (case_id);

-- A case that a logged run ran and that has no row here passed.
CREATE TABLE sightings (
    observation_id INTEGER NOT NULL REFERENCES observations(id),
    logged_id INTEGER NOT NULL REFERENCES logged_runs(id),
    PRIMARY KEY (observation_id, logged_id)
) WITHOUT ROWID;
CREATE INDEX sightings_by_run ON sightings (logged_id);

-- The statistics of a case's kernels, where an acceptance changed what is expected of them.
CREATE TABLE builds (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, kernels TEXT NOT NULL);
CREATE TABLE accepted_builds (
    act_id INTEGER NOT NULL REFERENCES acts(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    builds_id INTEGER NOT NULL REFERENCES builds(id),
    PRIMARY KEY (act_id, case_id)
) WITHOUT ROWID;

-- JSON: the result's measures, by name.
ALTER TABLE results ADD COLUMN measured TEXT;
ALTER TABLE attempts ADD COLUMN measured TEXT;
-- A launch's time is a measure: the median of its samples.
UPDATE results SET measured = (
    SELECT json_object('launch_us', round(avg(value), 3)) FROM (
        SELECT value, row_number() OVER (ORDER BY value) AS place, count(*) OVER () AS samples
        FROM timings t, json_each(t.timing, '$.samples')
        WHERE (t.run_id, t.case_id, t.against) = (results.run_id, results.case_id, '')
    ) WHERE abs(2 * place - samples - 1) <= 1
) WHERE (run_id, case_id) IN (SELECT run_id, case_id FROM timings WHERE against = '');
CREATE VIEW v_measures AS
SELECT run_id AS run, name AS "case", key AS measure, value
FROM results JOIN cases ON cases.id = case_id, json_each(measured);

-- JSON: each text that the run's note has had, with its time and whether it was replaced.
ALTER TABLE runs ADD COLUMN notes TEXT NOT NULL DEFAULT '[]';
UPDATE runs SET notes = json_array(json_array(relabelled, note, 0)) WHERE note != '';

-- `baselines` and `known_issues` now hold what the acts add up to, for the views and for ids that last. What they and
-- `revocations` held before becomes acts once the last migration is done, and these three tables then go.
CREATE TABLE earlier_baselines AS SELECT * FROM baselines;
CREATE TABLE earlier_known_issues AS SELECT * FROM known_issues;
ALTER TABLE revocations RENAME TO earlier_revocations;
DROP VIEW v_known_issues;
DROP TABLE known_issues;
CREATE TABLE known_issues (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,
    stands INTEGER NOT NULL,               -- 0 once it was removed, or has become one with another pattern
    pattern TEXT,
    issue TEXT,
    ways TEXT,                             -- JSON list of failure kinds; empty for any
    device TEXT,
    stack_field TEXT,
    low TEXT,
    high TEXT,
    note TEXT,
    created TEXT,
    owner TEXT
);
CREATE VIEW v_known_issues AS
SELECT id, pattern, issue, ways AS kinds, device, stack_field, low, high, note, created, owner
FROM known_issues WHERE stands;

-- Earlier releases took an IGC 1.0 that printed no warning for one that did not spill. Those figures become unknown.
-- The hash changes too, so that a later run which does know them gets a row of its own.
UPDATE kernel_sets SET hash = ~hash, kernels = (
    SELECT json_group_array(json(
        CASE json_extract(value, '$[5][6]') WHEN 0 THEN json_set(value, '$[5][2]', NULL, '$[5][6]', NULL) ELSE value END
    )) FROM json_each(kernel_sets.kernels)
) WHERE id IN (
    SELECT kernels_id FROM runs CROSS JOIN results ON run_id = runs.id
    WHERE engine IN ('recompile', 'replay') AND json_extract(stack, '$.igc') LIKE '1.%'
);
