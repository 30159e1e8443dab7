"""Timing whole processes, for the other benchmarks."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

COMMAND = Path(sys.executable).with_name("sesamoid")


class Run(NamedTuple):
    output: str
    seconds: float
    gigabytes: float


def run(*words, env=None):
    """Return a process's output, seconds and peak memory.

    A process is charged its parent's memory, so this file, run afresh, is its parent.
    """
    done = subprocess.run([sys.executable, __file__, *map(str, words)], stdout=subprocess.PIPE, text=True, env=env)
    if done.returncode:
        sys.exit(f"{words[0]} {words[1]} failed.")
    return Run(*json.loads(done.stdout))


if __name__ == "__main__":
    start = time.perf_counter()
    done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(json.dumps([done.stdout, time.perf_counter() - start, peak]))
    sys.exit(done.returncode)
