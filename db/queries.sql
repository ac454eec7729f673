-- Questions that the commands do not answer. They use only the views, and each stands alone.

-- Pass rate by device and driver
SELECT device_name, driver, count(*) AS runs, round(100.0 * sum(passed) / sum(passed + bad), 2) AS percent
FROM v_runs
WHERE status = 'complete' AND purpose != 'bisect'
GROUP BY device_name, driver
ORDER BY device_name, min(started);

-- The commonest causes of failure
SELECT coalesce(kind, outcome) AS way, cause, count(DISTINCT "case") AS cases, count(DISTINCT run) AS runs
FROM v_failures
GROUP BY way, cause
ORDER BY cases DESC, way
LIMIT 20;

-- The first and the latest driver on which each case failed
SELECT DISTINCT "case", device_name,
    first_value(driver) OVER failures AS first_driver, last_value(driver) OVER failures AS latest_driver
FROM v_failures
WHERE NOT flaky
WINDOW failures AS (
    PARTITION BY "case", device_name ORDER BY started ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
)
ORDER BY "case", device_name;

-- The flakiest cases
SELECT "case", count(*) AS flaky_runs, sum(bad_attempts) AS failed, sum(attempts) AS attempts
FROM v_results
WHERE flaky
GROUP BY "case"
ORDER BY flaky_runs DESC, "case"
LIMIT 20;

-- Passing cases of the latest check that use more than half of their tolerance
SELECT "case", error_ratio
FROM v_results
WHERE run = (SELECT run FROM v_runs WHERE purpose = 'check' ORDER BY started DESC, run DESC LIMIT 1)
    AND outcome = 'pass' AND error_ratio > 0.5
ORDER BY error_ratio DESC;

-- The ops that took the longest in the latest check
SELECT op, count(*) AS cases, round(sum(seconds), 1) AS seconds
FROM v_results
WHERE run = (SELECT run FROM v_runs WHERE purpose = 'check' ORDER BY started DESC, run DESC LIMIT 1) AND op IS NOT NULL
GROUP BY op
ORDER BY seconds DESC
LIMIT 20;

-- Runs under one toggle
SELECT run, json_extract(env, '$.TRITON_INTEL_PREDICATED_LOAD') AS value, passed, bad
FROM v_runs
WHERE value IS NOT NULL
ORDER BY started;

-- What each check found, against its baseline
SELECT run, baseline, driver, change, count(*) AS cases
FROM v_flips JOIN v_runs USING (run)
GROUP BY run, baseline, change
ORDER BY started, change;
