"""Time gridbayes beside its peers, and print Markdown tables.

    python benchmarks/run.py [SECTION ...] [--peers FOLDER]

FOLDER holds peers.py and peers-requirements.txt. The peers are installed, at those pins, into
.venv-peers, and run under that script's own caps on time and memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import accuracy
import numpy as np
import wide
from workloads import AB, job, workload

from gridbayes.data import MAX_ROWS

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, "-m", "gridbayes"]
READ_ONLY = """
import sys, gridbayes.cli.fitting, gridbayes.data
table = gridbayes.data.read(sys.argv[1])
list(map(table.numbers, table.names))
"""
SAMPLERS = ("nutpie", "numpyro")
RIVALS = {
    **dict.fromkeys(["B1", "B2", "B3", "B4", "B6"], SAMPLERS),
    **dict.fromkeys(["A1", "A2"], ("empiricaldist", "numpy")),
    "A3": ("bayesloop",),
    "A4": ("jax",),
    "A5": ("numpy",),
    "decision": SAMPLERS,
}


class Peers:
    def __init__(self, folder, python):
        self.folder, self.results = folder, {}
        environment = HERE.parent / ".venv-peers"
        self.python = environment / "bin" / "python"
        if folder and not (environment / "ready").exists():
            subprocess.run([python, "-m", "venv", environment], check=True)
            pins = folder / "peers-requirements.txt"
            subprocess.run([self.python, "-m", "pip", "install", "-q", "-r", pins], check=True)
            (environment / "ready").touch()

    def best(self, name, figure):
        """The quickest rival's name and seconds. A decision is set against sampling B6 alone."""
        task, times = "B6" if name == "decision" else name, []
        for peer in RIVALS[name] if self.folder else ():
            if (peer, task) not in self.results:
                command = [self.python, self.folder / "peers.py", peer, task]
                output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
                self.results[peer, task] = json.loads(output.splitlines()[-1])
            times.append((self.results[peer, task].get(figure, np.inf), peer))
        return min(times, default=None)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def beside(seconds, rival):
    if rival is None:
        return "not run", ""
    return f"{rival[1]}, {duration(rival[0])}", f"{rival[0] / seconds:.3g}×"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def median_time(run, budget=2.0):
    run()
    times = []
    while len(times) < 200 and sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*command, repeats=5):
    """The median seconds and the peak memory of a whole process."""
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )  # from a small parent, because a child inherits its parent's peak
    runs = [
        subprocess.check_output([sys.executable, "-c", measure, *command]) for _ in range(repeats)
    ]
    seconds, kilobytes = np.array([run.split() for run in runs], dtype=float).T
    return float(np.median(seconds)), f"{kilobytes.max() / 1024:.0f} MB"


def files(folder, model, data):
    paths = Path(folder) / "model.bayes", Path(folder) / "data.csv"
    paths[0].write_text(model)
    rows = (
        ",".join(map(str, row))
        for row in zip(*(np.asarray(c).tolist() for c in data.values()), strict=True)
    )
    paths[1].write_text("\n".join([",".join(data), *rows]))
    return paths


def warm(peers, folder):
    heading("Warm call", "gridbayes", "Its error, sds", "Best peer", "Ratio")
    for name in RIVALS:
        run = job(name)
        seconds, rival = median_time(run), peers.best(name, "warm_s")
        row(name, duration(seconds), f"{run()['error']:.1g}", *beside(seconds, rival))


def cold(peers, folder):
    heading("Whole process", "gridbayes", "Memory", "Best peer", "Ratio")
    for name in ("B1", "B2", "B3", "B4", "A5"):
        seconds, memory = process(*COMMAND, "fit", *files(folder, *workload(name)))
        row(name, duration(seconds), memory, *beside(seconds, peers.best(name, "cold_s")))
    seconds, memory = process(*COMMAND, "--help")
    row("`--help`", duration(seconds), memory, "", "")


def large(peers, folder):
    def timed(name, *command):
        seconds, memory = process(*command, repeats=3)
        row(name, duration(seconds), memory)

    heading("Whole process", "Time", "Memory")
    model, data = files(folder, *workload("B5"))
    timed("B5's CSV: starting up and reading alone", sys.executable, "-c", READ_ONLY, data)
    timed("B5: linear, 5 parameters, a million rows", *COMMAND, "fit", model, data)
    paths = files(folder, *workload("logistic"))
    timed("Logistic, 3 parameters, a million rows", *COMMAND, "fit", *paths)
    sales = np.random.default_rng(5).binomial(500, 0.1, 4000)
    shops = {"shop": np.arange(4000) // 2, "variant": ["A", "B"] * 2000, "visitors": [500] * 4000}
    paths = files(folder, AB, shops | {"sales": sales})
    timed("2,000 A/B tests with `--by`", *COMMAND, "fit", *paths, "--by", "shop")


def limits(peers, folder):
    """Each refusal runs as a process under caps of 10 s and 2 GB, and must exit with status 2."""
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    prior, one = "y ~ Normal(m, 1)\nm ~ Normal(0, 1)\n", {"y": [1]}
    cases = {
        "Model size": (prior + "# padding\n" * 10**6, one),
        "Nesting": (prior + "z = " + "(" * 10_000 + "m" + ")" * 10_000, one),
        "`9**9**9`": (prior + "z = 9**9**9", one),
        "A formula that doubles 60 times": (
            prior + "z0 = m\n" + "".join(f"z{i + 1} = z{i} + z{i}\n" for i in range(60)),
            one,
        ),
        "Cells": (
            "y ~ Normal(a + b, 1)\na ~ Uniform(0, 1) grid(99999)\nb ~ Uniform(0, 1) grid(99999)",
            one,
        ),
        "Coupled parameters": (
            "y ~ Normal(t[g], 1)\nt[g] ~ Normal(m, 1)\nm ~ Flat()",
            {"y": range(500), "g": range(500)},
        ),
        "Rows": (prior, {"y": np.ones(MAX_ROWS + 1, int)}),
    }
    heading("Refusal", "Time")
    for name, (model, data) in cases.items():
        command, start = [*COMMAND, "fit", *files(folder, model, data)], time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, timeout=10, preexec_fn=cap)
        if done.returncode != 2:
            sys.exit(f"{name} was not refused: {done.stderr}")
        row(name, duration(time.perf_counter() - start))


def script(name):
    return lambda peers, folder: subprocess.run([sys.executable, HERE / name], check=True)


SECTIONS = {
    **{section.__name__: section for section in (warm, cold, large, limits)},
    "accuracy": lambda peers, folder: accuracy.main(),
    "wide": lambda peers, folder: wide.main(),
    "pages": script("pages.py"),
    "readers": script("readers.py"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--peers", type=Path, metavar="FOLDER")
    parser.add_argument("--peers-python", default="python3.13", help="the pins need Python 3.13")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    rivals = Peers(arguments.peers, arguments.peers_python)
    for section in arguments.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](rivals, scratch)
        print(flush=True)
