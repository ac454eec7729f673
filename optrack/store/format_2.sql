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

-- How long each launch of a timed replay took. Its binary and its memory are in launches.
CREATE TABLE timings (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    -- Empty for the run's own measurement. For a fresh one, the uid of the base that it was made for.
    against TEXT NOT NULL,
    -- JSON: the samples in microseconds, and those of the base's binary if the two took turns.
    timing TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id, against)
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

-- A ticket is the rows that share `issue`. The owner, the note and the opening each have the time of their last
-- change, which decides a merge. It is empty while they are as they were added. Only a removal, and adding the issue
-- again, raise the revision.
ALTER TABLE known_issues ADD COLUMN owner TEXT;
ALTER TABLE known_issues ADD COLUMN owner_edited TEXT NOT NULL DEFAULT '';
ALTER TABLE known_issues ADD COLUMN note_edited TEXT NOT NULL DEFAULT '';
ALTER TABLE known_issues ADD COLUMN reopened TEXT NOT NULL DEFAULT '';

-- When the label or the note was last edited; the later edit wins a merge.
ALTER TABLE runs ADD COLUMN note TEXT;
ALTER TABLE runs ADD COLUMN relabelled TEXT NOT NULL DEFAULT '';

-- No acceptance of the run up to this time counts. It goes by the uid, so that it outlives the run and a merge does
-- not bring the baseline back.
CREATE TABLE revocations (uid TEXT PRIMARY KEY, revoked TEXT NOT NULL) WITHOUT ROWID;

DROP VIEW v_known_issues;
CREATE VIEW v_known_issues AS
SELECT id, pattern, issue, ways AS kinds, device, stack_field, low, high, nullif(note, '') AS note, created,
    nullif(owner, '') AS owner
FROM known_issues WHERE revision % 2 = 0;

DROP VIEW v_runs;
CREATE VIEW v_runs AS
SELECT id AS run, label, purpose, engine, iif(complete, 'complete', 'incomplete') AS status, started,
    json_extract(stack, '$.device') AS device, json_extract(stack, '$.device_name') AS device_name,
    json_extract(stack, '$.torch') AS torch, json_extract(stack, '$.torch_commit') AS torch_commit,
    json_extract(stack, '$.triton') AS triton, json_extract(stack, '$.triton_commit') AS triton_commit,
    json_extract(stack, '$.driver') AS driver, json_extract(stack, '$.agama') AS agama,
    json_extract(stack, '$.igc') AS igc, json_extract(stack, '$.compiler') AS compiler, env, config, planned,
    (SELECT coalesce(sum(n), 0) FROM counts WHERE run_id = runs.id AND outcome IN ('pass', 'xpass')) AS passed,
    (SELECT coalesce(sum(n), 0) FROM counts WHERE run_id = runs.id AND outcome IN ('fail', 'crash', 'timeout')) AS bad,
    id IN (SELECT run_id FROM baselines) AS accepted,
    json_extract(stack, '$.compiler_build') AS compiler_build, json_extract(stack, '$.igc_build') AS igc_build,
    json_extract(stack, '$.ptxas') AS ptxas, json_extract(stack, '$.ptxas_build') AS ptxas_build, note
FROM runs;

-- The flip table of model/flips.py, for each check and the baseline that it was compared with. A test holds the two
-- together.
CREATE VIEW v_flips AS
WITH checks AS (
    SELECT n.id AS run, b.id AS baseline,
        -- Only then does a case that a run lacks count as no longer there, or not yet there.
        n.selection = b.selection AND n.complete AND coalesce(
            json_extract(n.options, '$.budget'), json_extract(n.options, '$.shard'), json_extract(n.options, '$.quick')
        ) IS NULL AS new_is_whole,
        n.selection = b.selection AND b.complete AND coalesce(
            json_extract(b.options, '$.budget'), json_extract(b.options, '$.shard')
        ) IS NULL AS base_is_whole
    FROM runs n JOIN runs b ON b.uid = coalesce(json_extract(n.options, '$.baseline'), (
        -- Format 1 did not record it, so it is the run that had been accepted last when the check began.
        SELECT e.uid FROM baselines a JOIN runs e ON e.id = a.run_id
        WHERE a.accepted <= n.started AND (e.started, e.id) < (n.started, n.id)
            AND (e.env, e.config, e.selection) = (n.env, n.config, n.selection)
            AND json_extract(e.stack, '$.device', '$.device_name') = json_extract(n.stack, '$.device', '$.device_name')
        ORDER BY a.accepted DESC, a.id DESC LIMIT 1
    ))
    WHERE n.purpose = 'check'
), pairs AS (
    SELECT run, baseline, new.case_id, old.outcome AS was, new.outcome AS now, old.kind AS old_kind, new.kind,
        old.flaky AS was_flaky, new.flaky, old.inputs_id != new.inputs_id AS other_inputs,
        old.cause_id != new.cause_id OR old.order_dependent != new.order_dependent AS other_cause
    FROM checks CROSS JOIN results new ON new.run_id = run
    LEFT JOIN results old ON old.run_id = baseline AND old.case_id = new.case_id
    WHERE old.outcome IS NOT NULL OR base_is_whole OR new.flaky OR new.outcome IN ('fail', 'crash', 'timeout')
    UNION ALL
    SELECT run, baseline, old.case_id, old.outcome, NULL, old.kind, NULL, old.flaky, 0, 0, 0
    FROM checks CROSS JOIN results old ON old.run_id = baseline
    WHERE new_is_whole AND NOT EXISTS (SELECT 1 FROM results WHERE run_id = run AND case_id = old.case_id)
)
SELECT * FROM (
    SELECT run, baseline, name AS "case", CASE
        -- A worker's exit and the loading of a test file have a result only when they go wrong.
        WHEN name = '@exit' AND was IS NULL THEN iif(flaky, 'flaky', 'regressed')
        WHEN now IS NULL AND was != 'skip' AND (name = '@exit' OR (name GLOB '*.py' AND name NOT GLOB '*::*'))
            THEN iif(was_flaky, 'flaky', 'fixed')
        WHEN coalesce(was, 'skip') = 'skip' THEN iif(now != 'skip', 'appeared', NULL)
        WHEN coalesce(now, 'skip') = 'skip' THEN 'vanished'
        WHEN was IN ('fail', 'crash', 'timeout') AND now IN ('fail', 'crash', 'timeout')
            AND coalesce(old_kind, was) != coalesce(kind, now) THEN 'changed'
        WHEN was_flaky OR flaky THEN 'flaky'
        WHEN was IN ('pass', 'xpass') THEN iif(now IN ('pass', 'xpass'), NULL, 'regressed')
        WHEN now IN ('pass', 'xpass') THEN iif(other_inputs, 'appeared', 'fixed')
        WHEN was = 'xfail' THEN iif(now = 'xfail', NULL, 'regressed')
        WHEN other_cause OR now = 'xfail' THEN 'changed'
    END AS change, was AS before, now AS after, old_kind AS kind_before, kind AS kind_after
    FROM pairs CROSS JOIN cases ON cases.id = case_id
) WHERE change IS NOT NULL;
