"""Compile every kernel of a small study afresh, and show which use vector instructions and what compiling costs.

python benchmarks/kernels.py
"""

import os
import re
import sys
import tempfile

VECTOR = re.compile(r"\bf(?:add|sub|mul|div|cmp)\b[a-z ]*<\d+ x (?:float|double)>")


def main():
    from numba.core import dispatcher, event

    import sesamoid

    seconds = []
    with event.install_timer("numba:compile", seconds.append):
        sesamoid.set_threads(1)
        knees = [sesamoid.phantoms.knee(seed, coarsen=4) for seed in range(4)]
        cases = sesamoid.io.Dataset.of((knee.image, knee.labels) for knee in knees[1:])
        sesamoid.Model.train(cases, effort=0.05).segment(knees[0].image)
        sesamoid.register(knees[0].image, knees[1].image).transform.warp(knees[1].labels)
    print(f"{'Kernel':<50}{'Versions':>9}{'Vector operations':>19}")
    for home, module in sorted(item for item in sys.modules.items() if item[0].startswith("sesamoid")):
        for name, kernel in vars(module).items():
            if isinstance(kernel, dispatcher.Dispatcher) and kernel.__module__ == home and kernel.signatures:
                vectors = len(VECTOR.findall(kernel.inspect_llvm(kernel.signatures[0])))
                print(f"{f'{home}.{name}':<50}{len(kernel.signatures):9}{vectors:19}")
    print(f"Compiling took {sum(seconds):.0f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        main()
