"""Thirty readers on one local server, and the workbench's pace:  python benchmarks/readers.py

Each reader opens a lesson and then steps its simulator about twice a second, for ten seconds: first
on an idle server, then while the workbench runs a fit that outlasts them. A time runs from a
request to the end of its reply. Then a model is edited in the workbench, at two sizes of data.
"""

import json
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from time import perf_counter, sleep

import numpy as np

READERS, STEPS, PAUSE = 30, 20, 0.5
EDITS = 9
LINE = "y ~ Normal(a + b * x, s)\na ~ Normal(0, {})\nb ~ Normal(0, 5)\ns ~ HalfNormal(5)"
SLOW = "y ~ Cauchy(m[g], s[g])\nm[g] ~ Cauchy(0, 9)\ns[g] ~ HalfCauchy(1)"


@contextmanager
def serving():
    command = [sys.executable, "-m", "gridbayes", "learn", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            yield lambda: closing(HTTPConnection("127.0.0.1", port, timeout=60))
        finally:
            server.terminate()


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body and body.encode())
    reply = connection.getresponse()
    if reply.status != 200:
        raise SystemExit(f"{path} gave {reply.status}: {reply.read()[:200]}")
    return reply


def fit(connection, model, columns):
    """The messages of the reply, and the moment at which the request began."""
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    body = "\n".join(
        [json.dumps({"model": model, "describe": model == SLOW}), ",".join(columns), *rows]
    )
    start = perf_counter()
    return map(json.loads, ask(connection, "/workbench/fit", body)), start


def classroom(connect):
    def read(seed):
        rng, state, times = random.Random(seed), "", []
        with connect() as connection:
            ask(connection, "/globe.html").read()
            for _ in range(STEPS):
                sleep(rng.uniform(0, 2 * PAUSE))
                step = json.dumps(
                    {"state": state, "actions": [[rng.choice(["water", "land"]), None]]}
                )
                start = perf_counter()
                state = json.load(ask(connection, "/simulators/globe.simulator.Globe", step))[
                    "state"
                ]
                times.append(perf_counter() - start)
        return times

    with ThreadPoolExecutor(READERS) as readers:
        times = 1000 * np.concatenate(list(readers.map(read, range(READERS))))
    median, late, worst = np.quantile(times, [0.5, 0.95, 1])
    return (
        f"{len(times)} steps, no error; median {median:.1f}, 95% {late:.1f}, worst {worst:.0f} ms"
    )


def edits(connection, rows):
    x, noise = np.random.default_rng(0).normal(size=(2, rows)).round(4)
    answers, wholes = [], []
    for edit in range(EDITS):
        messages, start = fit(connection, LINE.format(5 + edit), {"x": x, "y": 2 * x + noise})
        for message in messages:
            if "error" in message:
                raise SystemExit(message["error"])
            if message.get("key") == "answer":
                answers.append(1000 * (perf_counter() - start))
        wholes.append(1000 * (perf_counter() - start))
    return f"answer {np.median(answers):.0f} ms, whole report {np.median(wholes):.0f} ms"


def main():
    with serving() as connect:
        print(f"{READERS} readers, idle server:", classroom(connect))
        with connect() as workbench:
            y = np.random.default_rng(0).normal(size=36_000)
            messages, _ = fit(workbench, SLOW, {"g": np.arange(len(y)) // 4, "y": y})
            next(messages)  # the columns: the fit is under way
            print(f"{READERS} readers, fit running:", classroom(connect))
        with connect() as workbench:
            for rows in 1_000, 10_000:
                print(f"An edit on {rows:,} rows, median of {EDITS}:", edits(workbench, rows))


if __name__ == "__main__":
    main()
