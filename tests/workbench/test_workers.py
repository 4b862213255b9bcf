"""Slow fits on a real server, whose workers are this process's children."""

import json
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

import httpx
import numpy as np
import pytest
import uvicorn
from starlette.applications import Starlette

from gridbayes.web.server import create_app, listen
from gridbayes.web.workbench.routes import routes

QUICK = json.dumps({"model": "x ~ Normal(0, 1)"})
# Thousands of separate fits, each with kinks: far more than a minute's work.
SLOW = "\n".join(
    [
        json.dumps(
            {
                "model": "y ~ Laplace(m[g], s[g])\nm[g] ~ Cauchy(0, 9)\ns[g] ~ HalfCauchy(1)",
                "describe": True,
            }
        ),
        "g,y",
        *(f"{i // 4},{y}" for i, y in enumerate(np.random.default_rng(0).normal(size=36_000))),
    ]
)


@contextmanager
def serving(app):
    with listen(0) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        thread = Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def client():
    with serving(create_app()) as client:
        yield client


@contextmanager
def slow_fit(client):
    """Gives the workers that were started for a fit that is now under way, and its messages."""
    before = set(multiprocessing.active_children())
    with client.stream("POST", "/workbench/fit", content=SLOW) as reply:
        lines = reply.iter_lines()
        assert "sheets" in json.loads(next(lines))
        assert "columns" in json.loads(next(lines))
        yield set(multiprocessing.active_children()) - before, lines


def one_ends(workers):
    for _ in range(200):
        if not all(worker.is_alive() for worker in workers):
            return True
        time.sleep(0.05)
    return False


def test_a_fit_is_killed_when_its_page_stops_listening(client):
    with slow_fit(client) as (workers, _):
        assert workers and all(worker.is_alive() for worker in workers)
    assert one_ends(workers)
    assert '"document"' in client.post("/workbench/fit", content=QUICK).text


def test_a_fit_is_killed_at_the_time_limit():
    app = Starlette(routes=routes(time_limit=3))
    with serving(app) as client, slow_fit(client) as (workers, lines):
        assert "limit of 3 seconds" in json.loads(next(lines))["error"]
        assert one_ends(workers)


def test_the_page_is_told_when_a_worker_dies(client):
    with slow_fit(client) as (workers, lines):
        for worker in workers:
            worker.kill()
        assert "was stopped" in json.loads(next(lines))["error"]


def test_thirty_readers_see_no_error_while_a_fit_runs(client):
    def read(reader):
        assert client.get("/globe.html").status_code == 200
        state, tosses = "", f"{reader:05b}".replace("0", "L").replace("1", "W")
        for toss in tosses:
            step = {"state": state, "actions": [["water" if toss == "W" else "land", None]]}
            state = client.post("/simulators/globe.simulator.Globe", json=step).json()["state"]
        return state == f"tosses={tosses}"  # their own, and no one else's

    with slow_fit(client) as (workers, _), ThreadPoolExecutor(30) as readers:
        assert all(readers.map(read, range(30)))
        assert '"document"' in client.post("/workbench/fit", content=QUICK).text
        assert all(worker.is_alive() for worker in workers)
