"""Stands in for `python -u SCRIPT ARGS`, and notes how long each call of the back-end compiler takes."""

import os
import runpy
import subprocess
import sys
import time


def timed(function):
    def run(*args, **kwargs):
        started = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            with open(os.environ["BENCH_CLOCK"], "a") as clock:
                print(time.perf_counter() - started, file=clock)

    return run


if os.environ["BENCH_DEVICE"] == "cpu":
    subprocess.run = timed(subprocess.run)
else:
    import triton

    triton.compile = timed(triton.compile)
sys.argv = sys.argv[2:]
del sys.path[0]
runpy.run_path(sys.argv[0], run_name="__main__")
