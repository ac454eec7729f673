-- A database of format 3, with made-up rows in every table. It is frozen: every later optrack has to open it.
PRAGMA application_id = 1869640811;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'optrack','format_1','2026-01-05 09:00:00+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'optrack','format_2','2026-12-26 21:14:13.248004+00:00');
INSERT INTO "_sqlite_migrations" VALUES(3,'optrack','format_3','2026-12-30 04:21:28.753510+00:00');
CREATE TABLE absorbed (uid TEXT PRIMARY KEY, run_id INTEGER) WITHOUT ROWID;
INSERT INTO "absorbed" VALUES('00000000000000000000000000000005',7);
INSERT INTO "absorbed" VALUES('00000000000000000000000000000006',7);
INSERT INTO "absorbed" VALUES('0a21d95948a544b7a420ac1eb504fbb7',7);
CREATE TABLE accepted_builds (
    act_id INTEGER NOT NULL REFERENCES acts(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    builds_id INTEGER NOT NULL REFERENCES builds(id),
    PRIMARY KEY (act_id, case_id)
) WITHOUT ROWID;
INSERT INTO "accepted_builds" VALUES(2,1,1);
CREATE TABLE acts (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    at INTEGER NOT NULL,                   -- microseconds since 1970, and later than any act that it knew of
    kind TEXT NOT NULL,                    -- accept, revoke, add, reopen, remove, move, owner or note
    subject TEXT NOT NULL,                 -- the key of a logged run, or the uid of a known issue's pattern
    details TEXT NOT NULL                  -- JSON
);
INSERT INTO "acts" VALUES(1,-8010302173980069860,1768219200999991,'revoke','00000000000000000000000000000002','{}');
INSERT INTO "acts" VALUES(2,-4299719664632198963,1767607200000001,'accept','00000000000000000000000000000001','{"forced": false, "first": false, "carried_over": true, "loosened": [], "raised": [], "waived": [], "retired": [], "gaps": []}');
INSERT INTO "acts" VALUES(3,1342360819127033015,1768471200000002,'accept','shards-e244a7fa134186ad','{"forced": false, "first": false, "carried_over": true, "loosened": [], "raised": [], "waived": [], "retired": [], "gaps": []}');
INSERT INTO "acts" VALUES(4,5679373880876174421,1768212000000000,'add','-2671124012703257412-0','{"pattern": "_chunk_cat:float64:7", "issue": "https://example.org/issues/1", "symptoms": ["mismatch"], "device": "xpu", "stack_field": "driver", "low": "1.6.200", "high": null, "owner": "compiler team", "note": "predicated loads", "failures": [["_chunk_cat:float64:7", "00000000000000000000000000000002", "[[\"fail\", \"mismatch\", 0, 2, 2, 0, null], [[\"mismatch\", [6, 1674, 8.25, NaN], null, false, \"\"], [\"mismatch\", [6, 1674, 8.25, NaN], null, true, \"\"]], 5904997075817183160]"]], "wide": ["cases", "devices", "failures", "kinds"], "runs": [], "replaces": null}');
INSERT INTO "acts" VALUES(5,-6785144740503439673,1768212000000005,'reopen','-2671124012703257412-0','{"failures": [["_chunk_cat:float64:7", "00000000000000000000000000000002", "[[\"fail\", \"mismatch\", 0, 2, 2, 0, null], [[\"mismatch\", [6, 1674, 8.25, NaN], null, false, \"\"], [\"mismatch\", [6, 1674, 8.25, NaN], null, true, \"\"]], 5904997075817183160]"]], "wide": ["cases", "devices", "failures", "kinds"], "runs": [], "replaces": [1768212000000000]}');
INSERT INTO "acts" VALUES(6,-4006288336231218232,1768213800000001,'owner','-2671124012703257412-0','{"text": "compiler team"}');
INSERT INTO "acts" VALUES(7,3183232218395602633,1768215600000000,'remove','-7930902156936088784-0','{}');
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
    detail_id INTEGER REFERENCES details(id), output_varies INTEGER NOT NULL DEFAULT 0, flaky INTEGER NOT NULL DEFAULT 0, measured TEXT,
    PRIMARY KEY (run_id, case_id, number)
) WITHOUT ROWID;
INSERT INTO "attempts" VALUES(2,2,1,'first','fail','mismatch',0,NULL,2000,1e999,2,7,NULL,2,3,1,0,0,NULL);
INSERT INTO "attempts" VALUES(2,2,2,'confirm','fail','mismatch',0,NULL,2000,1e999,2,7,NULL,2,3,1,0,0,NULL);
INSERT INTO "attempts" VALUES(2,4,1,'first','crash',NULL,0,NULL,0,NULL,NULL,NULL,NULL,NULL,4,2,0,0,NULL);
INSERT INTO "attempts" VALUES(2,4,2,'confirm','pass',NULL,0,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL);
CREATE TABLE baselines (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL UNIQUE REFERENCES runs(id),
    accepted TEXT NOT NULL
);
INSERT INTO "baselines" VALUES(1,1,'2026-01-05T10:00:00Z');
INSERT INTO "baselines" VALUES(2,7,'2026-01-15T10:00:00Z');
CREATE TABLE bisections (key TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "bisections" VALUES('5eed','{"steps": {}}');
CREATE TABLE builds (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, kernels TEXT NOT NULL);
INSERT INTO "builds" VALUES(1,-3273828872834400382,'[["triton_poi_fused_cat_0","spv",238152332346929417,["","bmg",null,null,false],null,[5952,128,0,32,null,null,null,null],null]]');
CREATE TABLE case_lists (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    names BLOB NOT NULL                    -- zlib of a JSON list
);
INSERT INTO "case_lists" VALUES(1,-8174616155628817379,X'789C8B568A4FCE28CDCB8E4F4E2CB14ACBC94F2C3133B13255D251C0266E0E124FAD288008181B591980044A528B4B8AF541647C6249496A5E49667E9E5E41A5951558282535393F2535DACC2456291600D7D72512');
INSERT INTO "case_lists" VALUES(2,-3478123771627889717,X'789C8B568A4FCE28CDCB8E4F4E2CB14ACBC94F2C3133B132578A05006C6F0837');
INSERT INTO "case_lists" VALUES(3,-8294331695139179627,X'789C8B568A4FCE28CDCB8E4F4E2CB14ACBC94F2C3133B13255D251C0266E0E124FAD288008181B591928C50200D01F14FB');
INSERT INTO "case_lists" VALUES(4,5671738969885270109,X'789C8B568A4FCE28CDCB8E4F4E2CB14ACBC94F2C3133B132558A05006C690835');
INSERT INTO "case_lists" VALUES(5,-8639839676794965421,X'789C8B568A4FCE28CDCB8E4F4E2CB14ACBC94F2C3133B13255D251504AAD288008181B591928C5020024A80D31');
INSERT INTO "case_lists" VALUES(6,-2880538902473777153,X'789C8B564AAD28B04ACBC94F2C3136B232508A050034190569');
CREATE TABLE cases (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    op TEXT,
    dtype TEXT,
    sample INTEGER,
    params TEXT                            -- JSON: a pytest test's parameters
);
INSERT INTO "cases" VALUES(1,'_chunk_cat:float64:5','_chunk_cat','float64',5,NULL);
INSERT INTO "cases" VALUES(2,'_chunk_cat:float64:7','_chunk_cat','float64',7,NULL);
INSERT INTO "cases" VALUES(3,'exp:float32:0','exp','float32',0,NULL);
INSERT INTO "cases" VALUES(4,'tests/test_attention.py::test_decode[64]',NULL,NULL,NULL,'{"head": "64"}');
CREATE TABLE counts (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    suite_id INTEGER NOT NULL REFERENCES phrases(id),
    outcome TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (run_id, suite_id, outcome)
) WITHOUT ROWID;
INSERT INTO "counts" VALUES(1,1,'pass',3);
INSERT INTO "counts" VALUES(1,2,'pass',1);
INSERT INTO "counts" VALUES(2,1,'fail',1);
INSERT INTO "counts" VALUES(2,1,'pass',2);
INSERT INTO "counts" VALUES(2,2,'crash',1);
INSERT INTO "counts" VALUES(3,1,'pass',1);
INSERT INTO "counts" VALUES(4,1,'pass',1);
INSERT INTO "counts" VALUES(7,1,'pass',2);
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
INSERT INTO "details" VALUES(1,1502065267169668282,'Tensor-likes are not close!

Mismatched elements: 6 / 1674 (0.4%)',5947077408970468098,6,1674,8.25,'nan','{"name": "output", "dtype": "float64", "shape": [2, 3, 279], "count": 6, "total": 1674, "examples": [[[0, 0, 5], "0", "8.25"]], "axes": [{"low": 0, "high": 1, "distinct": 2, "step": 1}, {"low": 0, "high": 2, "distinct": 3, "step": 1}, {"low": 5, "high": 5, "distinct": 1, "step": 1}], "values": ["zero"], "map": {"cell": [1, 70], "rows": ["#...", "#...", "#...", "#...", "#...", "#..."]}}');
INSERT INTO "details" VALUES(2,-8929331890098995647,'SIGSEGV',NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "findings" VALUES(1,1,'_chunk_cat:float64:7','pass','{"culprit": "DivRemPairsPass", "sentence": "DivRemPairsPass exposes the failure.", "diff": "", "workaround": null}','mismatch','[{"device": "xpu", "driver": "1.6.200"}]','2026-01-20T09:00:00Z');
CREATE TABLE inputs (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, description TEXT NOT NULL);
INSERT INTO "inputs" VALUES(1,4525275614861773364,'Tensor[(2, 3, 279)]');
INSERT INTO "inputs" VALUES(2,5904997075817183160,'Tensor[(2, 3, 279)]');
INSERT INTO "inputs" VALUES(3,907298269085016714,'Tensor[(2, 3, 279)]');
CREATE TABLE journal (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    starts INTEGER NOT NULL,
    PRIMARY KEY (run_id, case_id)
) WITHOUT ROWID;
INSERT INTO "journal" VALUES(4,2,1);
INSERT INTO "journal" VALUES(4,3,1);
CREATE TABLE kernel_sets (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    rules INTEGER NOT NULL,                -- the version of the hashing rules
    artifacts TEXT NOT NULL                -- JSON: [[kernel, stage, hash], ...]
, kernels TEXT NOT NULL DEFAULT '[]');
INSERT INTO "kernel_sets" VALUES(1,-791603883558180474,1,'[["triton_poi_fused_cat_0","llir",238152332346929417],["triton_poi_fused_cat_0","source",7534765253346860711]]','[]');
INSERT INTO "kernel_sets" VALUES(2,186780870481836284,1,'[["triton_poi_fused_cat_0","llir",7192356038670160295],["triton_poi_fused_cat_0","source",7534765253346860711]]','[]');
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
INSERT INTO "known_issues" VALUES(1,'-2671124012703257412-0',1,'_chunk_cat:float64:7','https://example.org/issues/1','["mismatch"]','xpu','driver','1.6.200',NULL,'predicated loads','2026-01-12T10:00:00Z','compiler team');
INSERT INTO "known_issues" VALUES(2,'-7930902156936088784-0',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE launches (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    -- JSON: for each launch its kernel, grid and arguments, and the hashes in texts of its code and its memory.
    launches TEXT NOT NULL,
    -- JSON: how many were not recorded, by the reason.
    left_out TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id)
);
INSERT INTO "launches" VALUES(1,1,'[{"kernel":"triton_poi_fused_cat_0","grid":[1,1,1],"args":[{"buffer":0,"offset":0,"dtype":"float64"}],"contents":{"metadata":-6907721428760851808,"0.before":-7731027794273209950,"0.after":-5044979586955177786}}]','{"with over 32 MiB of memory": 1}');
CREATE TABLE logged_runs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    run_id INTEGER,                        -- it stays when the run is pruned; null if the run was never here
    logged INTEGER NOT NULL,               -- as acts.at
    description TEXT NOT NULL,             -- JSON: the stack, the toggles and what was asked for
    ran BLOB NOT NULL,                     -- zlib of a bit for each case that ran, by its id, the lowest first
    measured BLOB                          -- zlib of JSON: by passing case, its inputs' hash and each measure's values
);
INSERT INTO "logged_runs" VALUES(1,'00000000000000000000000000000001',1,1767603600000002,'[{"engine": "builtin", "uid": "00000000000000000000000000000001", "label": "week-2", "purpose": "check", "complete": true, "started": "2026-01-05T09:00:00Z", "planned": 4, "counts": {"pass": 4}}, {"torch": "2.13.0", "triton_commit": "aaaa", "device": "xpu", "device_name": "Arc B580", "driver": "1.6.100"}, {}, {}, {"selectors": ["*:*:*"], "patterns": ["*"], "name": null}, {}]',X'789C930300001F001F',NULL);
INSERT INTO "logged_runs" VALUES(2,'00000000000000000000000000000002',2,1768208400000004,'[{"engine": "builtin", "uid": "00000000000000000000000000000002", "label": "week-3", "purpose": "check", "complete": true, "started": "2026-01-12T09:00:00Z", "planned": 4, "counts": {"crash": 1, "fail": 1, "pass": 2}}, {"torch": "2.13.0", "triton_commit": "aaaa", "device": "xpu", "device_name": "Arc B580", "driver": "1.6.200"}, {}, {}, {"selectors": ["*:*:*"], "patterns": ["*"], "name": null}, {}]',X'789C930300001F001F',NULL);
INSERT INTO "logged_runs" VALUES(3,'shards-e244a7fa134186ad',7,1768467600000014,'[{"engine": "builtin", "uid": "0a21d95948a544b7a420ac1eb504fbb7", "label": "sharded", "purpose": "run", "complete": true, "started": "2026-01-15T09:00:00Z", "planned": 2, "counts": {"pass": 2}}, {"torch": "2.13.0", "triton_commit": "aaaa", "device": "xpu", "device_name": "Arc A770", "driver": "1.6.100"}, {}, {}, {"selectors": ["*:*:*"], "patterns": ["*"], "name": null}, {"shards": [{"uid": "00000000000000000000000000000005", "shard": "1/2", "complete": true, "host": null, "coverage": null, "confirmation": null, "quick": null}, {"uid": "00000000000000000000000000000006", "shard": "2/2", "complete": true, "host": null, "coverage": null, "confirmation": null, "quick": null}]}]',X'789CE30200000B000B',NULL);
CREATE TABLE observations (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL UNIQUE,
    case_id INTEGER NOT NULL REFERENCES cases(id),
    passed INTEGER NOT NULL,
    inputs INTEGER,                        -- the hash of its inputs
    observation TEXT NOT NULL              -- JSON: the outcome, the attempts, and each failure's kind, size and cause
);
INSERT INTO "observations" VALUES(1,-8684684099447072050,2,0,5904997075817183160,'[["fail", "mismatch", 0, 2, 2, 0, null], [["mismatch", [6, 1674, 8.25, NaN], null, false, ""], ["mismatch", [6, 1674, 8.25, NaN], null, true, ""]], 5904997075817183160]');
INSERT INTO "observations" VALUES(2,-3098511262902890950,4,0,NULL,'[["crash", null, 1, 2, 1, 0, null], [["crash", null, null, false, ""]], null]');
CREATE TABLE phrases (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL UNIQUE, text TEXT NOT NULL);
INSERT INTO "phrases" VALUES(1,8147361539889659257,'opinfo');
INSERT INTO "phrases" VALUES(2,-5812890106886558100,'attention');
INSERT INTO "phrases" VALUES(3,1133306744218817210,'values differ from the reference');
INSERT INTO "phrases" VALUES(4,-180206693730763629,'SIGSEGV');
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
    detail_id INTEGER REFERENCES details(id), output_varies INTEGER NOT NULL DEFAULT 0, measured TEXT,
    PRIMARY KEY (run_id, case_id)
) WITHOUT ROWID;
INSERT INTO "results" VALUES(1,1,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,1,-9016020849341400714,-9016020849341400714,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(1,2,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,2,3595649343240487370,3595649343240487370,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(1,3,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.1,3,389674725320237571,389674725320237571,1,NULL,NULL,0,'{"compile_s":1.2}');
INSERT INTO "results" VALUES(1,4,2,'pass',NULL,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(2,1,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,1,-9016020849341400714,-9016020849341400714,2,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(2,2,1,'fail','mismatch',0,2,2,0,0,NULL,2000,1e999,2,7,NULL,2,3,1,0,NULL);
INSERT INTO "results" VALUES(2,3,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.8,3,2760500371979330193,389674725320237571,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(2,4,2,'crash',NULL,1,2,1,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,4,2,0,NULL);
INSERT INTO "results" VALUES(3,2,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,2,3595649343240487370,3595649343240487370,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(4,1,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,1,-9016020849341400714,-9016020849341400714,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(7,1,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,1,-9016020849341400714,-9016020849341400714,1,NULL,NULL,0,NULL);
INSERT INTO "results" VALUES(7,3,1,'pass',NULL,0,1,0,0,0,NULL,1500,0.0,3,389674725320237571,389674725320237571,1,NULL,NULL,0,NULL);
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
, deselected_id INTEGER REFERENCES case_lists(id), note TEXT, relabelled TEXT NOT NULL DEFAULT '', notes TEXT NOT NULL DEFAULT '[]');
INSERT INTO "runs" VALUES(1,'00000000000000000000000000000001','week-2','check','builtin',1,'2026-01-05T09:00:00Z','{"torch": "2.13.0", "torch_commit": null, "torch_edits": null, "torch_build": null, "triton": null, "triton_commit": "aaaa", "triton_edits": null, "triton_build": null, "device": "xpu", "device_name": "Arc B580", "driver": "1.6.100", "agama": null, "runtime": null, "level_zero": null, "igc": null, "igc_build": null, "compiler": null, "compiler_build": null, "python": null, "os": null, "kernel": null, "host": null}','{}','{}','{"selectors": ["*:*:*"], "patterns": ["*"], "name": null}','{}','[]',NULL,4,1,1,NULL,NULL,'','[]');
INSERT INTO "runs" VALUES(2,'00000000000000000000000000000002','week-3','check','builtin',1,'2026-01-12T09:00:00Z','{"torch": "2.13.0", "torch_commit": null, "torch_edits": null, "torch_build": null, "triton": null, "triton_commit": "aaaa", "triton_edits": null, "triton_build": null, "device": "xpu", "device_name": "Arc B580", "driver": "1.6.200", "agama": null, "runtime": null, "level_zero": null, "igc": null, "igc_build": null, "compiler": null, "compiler_build": null, "python": null, "os": null, "kernel": null, "host": null}','{}','{}','{"selectors": ["*:*:*"], "patterns": ["*"], "name": null}','{}','["TRITON_INTEL_PREDICATED is not read by this Triton."]',NULL,4,1,1,NULL,NULL,'','[]');
INSERT INTO "runs" VALUES(3,'00000000000000000000000000000003',NULL,'bisect','builtin',1,'2026-01-13T09:00:00Z','{"torch": "2.13.0", "torch_commit": null, "torch_edits": null, "torch_build": null, "triton": null, "triton_commit": "aaaa", "triton_edits": null, "triton_build": null, "device": "xpu", "device_name": "Arc B580", "driver": "1.6.200", "agama": null, "runtime": null, "level_zero": null, "igc": null, "igc_build": null, "compiler": null, "compiler_build": null, "python": null, "os": null, "kernel": null, "host": null}','{"TRITON_INTEL_PREDICATED_LOAD": "0"}','{}','{"selectors": ["*:*:*"], "patterns": ["*"], "name": null}','{"bisection": "5eed"}','[]',NULL,1,2,2,NULL,NULL,'','[]');
INSERT INTO "runs" VALUES(4,'00000000000000000000000000000004',NULL,'run','builtin',0,'2026-01-14T09:00:00Z','{"torch": "2.13.0", "torch_commit": null, "torch_edits": null, "torch_build": null, "triton": null, "triton_commit": "aaaa", "triton_edits": null, "triton_build": null, "device": "xpu", "device_name": "Arc B580", "driver": "1.6.200", "agama": null, "runtime": null, "level_zero": null, "igc": null, "igc_build": null, "compiler": null, "compiler_build": null, "python": null, "os": null, "kernel": null, "host": null}','{"TRITON_INTEL_PREDICATED_LOAD": null}','{}','{"selectors": ["*:*:*"], "patterns": ["*"], "name": null}','{}','[]','interrupted',3,3,3,NULL,'the runner was rebooted','2026-01-14T12:00:00Z','[["2026-01-14T12:00:00Z","the runner was rebooted",0]]');
INSERT INTO "runs" VALUES(7,'0a21d95948a544b7a420ac1eb504fbb7','sharded','run','builtin',1,'2026-01-15T09:00:00Z','{"torch": "2.13.0", "torch_commit": null, "torch_edits": null, "torch_build": null, "triton": null, "triton_commit": "aaaa", "triton_edits": null, "triton_build": null, "device": "xpu", "device_name": "Arc A770", "driver": "1.6.100", "agama": null, "runtime": null, "level_zero": null, "igc": null, "igc_build": null, "compiler": null, "compiler_build": null, "python": null, "os": null, "kernel": null, "host": null}','{}','{}','{"selectors": ["*:*:*"], "patterns": ["*"], "name": null}','{"shards": [{"uid": "00000000000000000000000000000005", "shard": "1/2", "complete": true, "host": null, "coverage": null, "confirmation": null}, {"uid": "00000000000000000000000000000006", "shard": "2/2", "complete": true, "host": null, "coverage": null, "confirmation": null}]}','[]',NULL,2,5,5,NULL,NULL,'','[]');
CREATE TABLE sightings (
    observation_id INTEGER NOT NULL REFERENCES observations(id),
    logged_id INTEGER NOT NULL REFERENCES logged_runs(id),
    PRIMARY KEY (observation_id, logged_id)
) WITHOUT ROWID;
INSERT INTO "sightings" VALUES(1,2);
INSERT INTO "sightings" VALUES(2,2);
CREATE TABLE texts (hash INTEGER PRIMARY KEY, content BLOB NOT NULL);
INSERT INTO "texts" VALUES(-7731027794273209950,X'789C636080000000080001');
INSERT INTO "texts" VALUES(-6907721428760851808,X'789CAB56CA2BCD8D2F4F2C2A2856B25230D451502AC9284A4D4C298E2F482D028B03858D8D80E2C5198945A929409E412D00E4B4112E');
INSERT INTO "texts" VALUES(-5044979586955177786,X'789C636000810FF60002270130');
INSERT INTO "texts" VALUES(238152332346929417,X'789C533554B055C8C94F4C5148C92F4DCA49D551282829525035E002005E230730');
INSERT INTO "texts" VALUES(5947077408970468098,X'789C4BCECF2DC8CCC9CC4B572829CA2CC9CF8B2FC8CF8C4F2B2D4E4D894F4E2C89370000D6AA0CC6');
INSERT INTO "texts" VALUES(7192356038670160295,X'789C533554B055484ECCC95148C92F4DCA49557028284A4DC94C4E2C494D89CFC94F4CD1282829525035D0E4020025CA0DA5');
INSERT INTO "texts" VALUES(7534765253346860711,X'789C2BC92D3050B05528C9D1CBC94F4CD1C8CC8B2F28293250D056A830D051A8C84D2CCED6E40200D89C0B47');
CREATE TABLE timings (
    run_id INTEGER NOT NULL REFERENCES runs(id),
    case_id INTEGER NOT NULL REFERENCES cases(id),
    -- Empty for the run's own measurement. For a fresh one, the uid of the base that it was made for.
    against TEXT NOT NULL,
    -- JSON: the samples in microseconds, and those of the base's binary if the two took turns.
    timing TEXT NOT NULL,
    PRIMARY KEY (run_id, case_id, against)
);
INSERT INTO "timings" VALUES(1,1,'','{"samples":[51.2,51.3],"base_samples":[],"kernel":"kernel/triton_poi_fused_cat_0@29b882d1b14a","work":"5d1c0e7a93b4"}');
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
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
CREATE INDEX acts_by_time ON acts (at);
CREATE INDEX observations_by_case ON observations (case_id);
CREATE INDEX sightings_by_run ON sightings (logged_id);
CREATE VIEW v_measures AS
SELECT run_id AS run, name AS "case", key AS measure, value
FROM results JOIN cases ON cases.id = case_id, json_each(measured);
CREATE VIEW v_known_issues AS
SELECT id, pattern, issue, ways AS kinds, device, stack_field, low, high, note, created, owner
FROM known_issues WHERE stands;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',7);
INSERT INTO "sqlite_sequence" VALUES('known_issues',2);
COMMIT;
