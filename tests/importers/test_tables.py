"""The files and logs of the model harness, and the benchmark reports of Intel's Triton."""

import csv
import io
import json
from pathlib import Path

import pytest
from reports import Imported, flips, write

ACCURACY, PERFORMANCE = (f"inductor_huggingface_amp_bf16_training_xpu_{each}" for each in ("accuracy", "performance"))
RIGHT, FAST = (f"huggingface/amp_bf16/training/{each}::" for each in ("accuracy", "performance"))
TIMES = "dev,name,batch_size,speedup,abs_latency,compilation_latency\nxpu,Bert,8,1.500000,1250.500000,31.25\n"
BERT = {"latency_ms": 1250.5, "eager_latency_ms": 1875.75, "compile_s": 31.25}
LOG = """loading model: 0it [00:00, ?it/s]\rloading model: 0it [00:02, ?it/s]
xpu  train Bert
WARNING:common:a remark
pass
xpu  train Wrong
E0412 08:15:02.114000 51 torch/_dynamo/utils.py:31] RMSE (res-fp64): 0.73120, (ref-fp64): 0.00412
fail_accuracy
xpu  train Unbuilt
ERROR:common:
Traceback (most recent call last):
  File "common.py", line 1, in check_accuracy
torch._inductor.exc.InductorError: RuntimeError: PassManager::run failed
WARNING:common:a remark
TorchDynamo optimized model failed to run because of following error
fail_to_run
xpu  train Dead
Run failed with return code:  -11
Output:  None
xpu  train Last
pass
"""


def statuses(**models):
    return "dev,name,batch_size,accuracy\n" + "".join(f"xpu,{name},8,{status}\n" for name, status in models.items())


def kinds(imported):
    return {case.partition("::")[2]: each["kind"] or each["outcome"] for case, each in imported.results.items()}


def report(*rows):
    shared = {
        "run_uuid": "a",
        "benchmark": "gemm",
        "compiler": "triton",
        "gpu_device": "Intel(R) Arc(TM) B580 Graphics",
    }
    shared |= {"datetime": "2026-03-01 12:50:10.123456", "agama_version": "1146.40", "params": {"M": 1, "N": 2}}
    rows = [shared | row for row in rows]
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(row | {"params": json.dumps(row["params"])} for row in rows)
    return text.getvalue()


def test_each_status_of_the_harness(optrack):
    rows = statuses(a="pass", b="pass_due_to_skip", c="fail_accuracy", d="eager_1st_run_OOM", e="timeout", f="novel")
    imported = Imported(optrack, write(f"{ACCURACY}.csv", rows))
    assert kinds(imported) == {"a": "pass", "b": "skip", "c": "mismatch", "d": "oom", "e": "timeout", "f": "exception"}
    assert imported.run["stack"]["device"] == "xpu"
    flags = "--accuracy --training --amp --amp-dtype bfloat16 -d xpu --backend=inductor --only c"
    shown, file = optrack("show", "latest").out, Path("huggingface_amp_bf16_training_accuracy.csv").absolute()
    assert f"python benchmarks/dynamo/huggingface.py {flags}" in shown
    assert f"--results {file} --follow-up -- {flags} --output {file}" in shown


def test_a_row_of_zeros_fails_and_a_missing_row_vanishes(optrack):
    first = Imported(optrack, write(f"1/{PERFORMANCE}.csv", f"{TIMES}xpu,T5,4,2,3,4\nxpu,Gone,4,2,3,4\n"))
    assert first.results[f"{FAST}Bert"]["measures"] == BERT
    assert first.results[f"{FAST}Bert"]["inputs"] == "batch size 8"
    Imported(optrack, write(f"2/{PERFORMANCE}.csv", f"{TIMES}xpu,T5,0,0.000000,0.000000,0\n"))
    assert flips(optrack, 1, 2) == ({f"{FAST}T5": "regressed", f"{FAST}Gone": "vanished"}, 0)


def test_an_early_failure_has_its_status_where_the_tag_should_be(optrack):
    rows = "dev,name,batch_size,tag,accuracy\nxpu,a,8,main,pass\nxpu,b,0,timeout,0\n"
    assert kinds(Imported(optrack, write("r.csv", rows))) == {"a": "pass", "b": "timeout"}


def test_repeats_give_their_median_and_batch_sizes_stay_apart(optrack):
    rows = "dev,name,batch_size,speedup,abs_latency\nxpu,a,1,1,10\nxpu,a,1,1,90\nxpu,a,1,1,11\nxpu,a,64,1,500\n"
    results = Imported(optrack, write("r.csv", rows)).results
    latencies = {case: each["measures"]["latency_ms"] for case, each in results.items()}
    assert latencies == {"performance::a[batch=1]": 11, "performance::a[batch=64]": 500}


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("inductor-results-timm_models-amp_fp16-inference-xpu-accuracy", "timm_models/amp_fp16/inference"),
        ("inductor_with_cudagraphs_torchbench_amp_training_cuda_accuracy", "torchbench/amp/training/with_cudagraphs"),
        ("Copy of inductor_huggingface_bfloat16_inference_xpu_accuracy (1)", "huggingface/bfloat16/inference"),
    ],
)
def test_the_name_of_the_file_says_how_it_ran(optrack, name, group):
    assert list(Imported(optrack, write(f"{name}.csv", statuses(a="pass"))).results) == [f"{group}/accuracy::a"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffsep=;\r\nDev;Name;speedup;abs_latency;compilation_latency\r\nxpu;Bert;1,5;1.250,5;31,25\r\n",
        'Week 12,\n,\n"name","dev",speedup,abs_latency,compilation_latency,\nBert,xpu,1.5,"1,250.50",3.125E+01,\n,,\n',
        TIMES.replace(",", "\t") + "\tgeomean\t\t1.5\t\t\n",
        TIMES + TIMES,
    ],
)
def test_a_file_that_a_spreadsheet_saved(optrack, saved):
    results = Imported(optrack, write(f"{PERFORMANCE}.csv", saved)).results
    assert {case: each["measures"] for case, each in results.items()} == {f"{FAST}Bert": BERT}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"r.csv": "dev;name;speedup;abs_latency\nxpu;a;1,500;2,250\n"}, "may mark decimals or thousands"),
        ({"r.csv": "dev;name;speedup;abs_latency\nxpu;a;1.5;3.161.950\n"}, "line 2: abs_latency is '3.161.950'"),
        ({"r.csv": f"{TIMES}xpu,a,1,#DIV/0!,1,1\n"}, "line 3: speedup is '#DIV/0!', which is not a number"),
        ({"r.csv": f"{TIMES}xpu,a,1,1,5,2,25,3\n"}, "line 3 has 8 cells for 6 columns"),
        ({"r.csv": f"{TIMES}xpu,a,1,1.5,12"}, "line 3 has 5 cells for 6 columns"),
        ({"r.csv": f"{TIMES}cuda,a,1,1,1,1\n"}, "both 'xpu' and 'cuda'"),
        ({"r.csv": report({"tflops": 1}, {"tflops": 1, "agama_version": "1222"})}, "both '1146.40' and '1222'"),
        ({"r.csv": "a,b\n1,2\n"}, "no header of model results"),
        ({"r.xlsx": "PK"}, "save each sheet as CSV"),
        ({"static.csv": TIMES, "dynamic.csv": TIMES}, "would both have the case performance::Bert"),
        ({"r1.csv": TIMES, "r2.csv": TIMES.replace(",8,", ",16,")}, "would both have the case performance::Bert"),
    ],
)
def test_what_is_refused(optrack, files, cause):
    reply = optrack("import", *(write(name, text) for name, text in files.items()))
    assert reply.code == 2
    assert cause in reply.err


def test_a_log_says_why_each_model_failed(optrack):
    alone = Imported(optrack, write("job.log", LOG))
    expected = {"Bert": "pass", "Wrong": "mismatch", "Unbuilt": "compile_error", "Dead": "crash", "Last": "pass"}
    assert kinds(alone) == expected
    table = write(f"{ACCURACY}.csv", statuses(Bert="pass", Wrong="fail_accuracy", Unbuilt="fail_to_run", Last="pass"))
    beside = write(f"{ACCURACY}_compilation_metrics.csv", "dev,name,batch_size,compile_inner\nxpu,Bert,8,1.5\n")
    both = Imported(optrack, "job.log", table, beside)
    assert list(both.results) == sorted(RIGHT + model for model in expected)
    assert kinds(both) == expected
    assert both.results[f"{RIGHT}Wrong"]["measures"] == {"error": 0.7312}
    assert both.results[f"{RIGHT}Unbuilt"]["message"].endswith("PassManager::run failed")


def test_a_log_that_ends_within_a_model_is_incomplete(optrack):
    run = Imported(optrack, write("job.log", "xpu  eval  a\npass\nxpu  eval  b\n")).run
    assert "inference/accuracy::b started and never reported" in run["stopped"]


def test_a_ticket_with_commands_and_printed_rows(optrack):
    command = "$ python benchmarks/dynamo/huggingface.py --training -d xpu --only Bert"
    text = f"```\n{command} --performance --amp --amp-dtype bfloat16\nxpu  train Bert\n1.500x\n{TIMES}"
    text += f"{command} --float32 --performance\nxpu  train Bert\neager_fail_to_run\n```\n"
    results = Imported(optrack, write("ticket.md", text)).results
    assert {case: (each["outcome"], each["measures"]) for case, each in results.items()} == {
        f"{FAST}Bert": ("pass", BERT),
        "huggingface/float32/training/performance::Bert": ("fail", {}),
    }


def test_a_wide_report(optrack):
    rows = [{"tflops": value, "hbm_gbs": 7, "run_uuid": value} for value in (100, 300, 110)]
    rows += [
        {"tflops": value, "hbm_gbs": value, "params": {"M": m}} for m, value in ((3, 0.0), (4, ""), (5, 1), (5, 2))
    ]
    imported = Imported(optrack, write("gemm-triton-report.csv", report(*rows)))
    assert {case: (each["outcome"], each["measures"]) for case, each in imported.results.items()} == {
        "gemm/triton::M=1,N=2": ("pass", {"tflops": 110, "gbps": 7}),
        **{"gemm/triton::M=3": ("fail", {}), "gemm/triton::M=4": ("skip", {})},
        "gemm/triton::M=5": ("pass", {"tflops": 1, "gbps": 1}),
        "gemm/triton::M=5#2": ("pass", {"tflops": 2, "gbps": 2}),
    }
    assert imported.run["started"] == "2026-03-01T12:50:10Z"
    assert (imported.run["stack"]["device"], imported.run["stack"]["agama"]) == ("xpu", "1146.40")


def test_a_long_report(optrack):
    values = {"tflops": 5, "time_us": 20, "first_token_latency_s": 0.5, "mood": 1}
    values |= {"output_tok_s": 900, "tokens_per_ms": 0.9}
    rows = [{"value_name": name, "value": value} for name, value in values.items()]
    imported = Imported(optrack, write("report.csv", report(*rows, rows[0] | {"compiler": "pytorch"})))
    assert {case: each["measures"] for case, each in imported.results.items()} == {
        "gemm/triton::M=1,N=2": {"tflops": 5, "time_us": 20},
        "gemm/triton::first_token_latency,M=1,N=2": {"latency_ms": 500},
        "gemm/pytorch::M=1,N=2": {"tflops": 5},
    }
    assert "left out mood, output_tok_s, tokens_per_ms" in imported.reply.err


def waived(optrack, before, after):
    """By case, the ticket of each flip."""
    for week, rows in enumerate((before, after)):
        Imported(optrack, write(f"{week}/{ACCURACY}.csv", rows))
    document = optrack("flips", 1, 2, "--json").json
    return {flip["case"].removeprefix(RIGHT): flip["known"] for flip in document["flips"]}


def test_expected_accuracy_covers_the_failure_that_it_names(optrack):
    rows = "name,float32,amp_bf16\n# https://example.org/1\na,pass,fail_accuracy\nb,pass,fail_to_run\n"
    rows += "c,pass,fail_to_run\nd,fail_accuracy,pass\n"
    assert optrack("known", "import", write("inductor_huggingface_training.csv", rows)).code == 0
    after = statuses(a="fail_accuracy", b="fail_to_run", c="fail_accuracy", d="fail_accuracy")
    assert waived(optrack, statuses(**dict.fromkeys("abcd", "pass")), after) == {
        **{"a": "https://example.org/1", "b": "skip list inductor_huggingface_training.csv", "c": None, "d": None}
    }
    assert "only its name can say its suite" in optrack("known", "import", write("expected.csv", rows)).err


@pytest.mark.parametrize(
    "dump",
    [
        "Issue #7: Wrong\nSuite | Dtype | Mode | Model\n--|--\nhuggingface | amp_bf16 | training | a | pass"
        " | fail_accuracy\n\nIssue #8: Fixed\n| ~~huggingface | amp_bf16 | training | b | fail_accuracy~~ |\n",
        '[{"issue_number": 7, "issue_title": "Wrong", "table_rows": [["huggingface", "amp_bf16", "training", "a",'
        ' "fail_accuracy", "x"]]}]',
    ],
)
def test_the_models_in_a_dump_of_issues(optrack, dump):
    assert optrack("known", "import", write("issues.log", dump)).code == 0
    found = waived(optrack, statuses(a="pass", b="pass"), statuses(a="fail_accuracy", b="fail_accuracy"))
    assert found == {"a": "https://github.com/intel/torch-xpu-ops/issues/7", "b": None}
