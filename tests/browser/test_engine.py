"""The engine in a real browser: its special functions, its answers and its limits."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import gridbayes as gb
from gridbayes import examples
from gridbayes.numerics import special as used

START = """(address) => {
  const code = `import { startEngine } from "${address}";
    const started = startEngine(console.error);
    onmessage = async ({ data }) => {
      try {
        postMessage((await started).runPython(data));
      } catch (error) {
        postMessage(String(error));
      }
    };`;
  const source = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  window.worker = new Worker(source, { type: "module" });
}"""
RUN = """(code) => new Promise((resolve) => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.postMessage(code);
})"""

N = 600
rng = np.random.default_rng(0)


def decades(low, high):
    return 10 ** rng.uniform(low, high, N)


def mixed(*samples):
    return rng.permuted(samples, axis=0)[0]


A, B, NU = decades(-2, 5), decades(-2, 5), decades(-0.3, 6)
P = mixed(decades(-250, 0), decades(-16, 0), rng.random(N), 1 - decades(-12, 0))
SIGNED = decades(-8, 3) * rng.choice([-1, 1], N)
# Arguments of a distribution function are its own quantiles, so that they cover every tail.
ARGUMENTS = {
    "gammaln": [mixed(decades(-300, 300), decades(-2, 3), -decades(-2, 1))],
    "gamma": [mixed(decades(-300, 2), decades(0, 2.3), -decades(-2, 1))],
    "digamma": [mixed(decades(-300, 300), decades(-2, 3))],
    "zeta": [2, mixed(decades(-100, 100), decades(-2, 9))],
    "betaln": [mixed(A, decades(-10, 15)), B],
    "betainc": [A, B, special.betaincinv(A, B, P)],
    "betaincc": [A, B, special.betainccinv(A, B, P)],
    "betaincinv": [A, B, P],
    "betainccinv": [A, B, P],
    "gammainc": [A, special.gammaincinv(A, P)],
    "gammaincc": [A, special.gammainccinv(A, P)],
    "gammaincinv": [A, P],
    "gammainccinv": [A, P],
    "chdtri": [A, P],
    "erf": [SIGNED],
    "ndtr": [mixed(SIGNED, special.ndtri(P))],
    "ndtri": [P],
    "log_ndtr": [mixed(SIGNED, -decades(1, 100), rng.uniform(-45, 35, N))],
    "ndtri_exp": [mixed(-decades(-200, 200), -decades(-1, 4))],
    "stdtr": [NU, mixed(SIGNED, special.ndtri(P), -decades(0, 100))],
    "stdtrit": [NU, np.maximum(P, 1e-60)],
    "expit": [SIGNED],
    "logit": [P],
    "log_expit": [SIGNED],
    "xlogy": [SIGNED, P],
    "xlog1py": [SIGNED, -P],
}
EDGES = {
    **dict.fromkeys(["gammaln", "gamma", "digamma"], ([0, -1, 1, 200, np.inf, np.nan],)),
    **dict.fromkeys(["ndtr", "log_ndtr", "expit", "log_expit"], ([-np.inf, 0, np.inf, np.nan],)),
    **dict.fromkeys(["ndtri", "logit"], ([-1, 0, 0.5, 1, 2, np.nan],)),
    **dict.fromkeys(
        ["betainc", "betaincc", "betaincinv", "betainccinv"],
        ([[2], [-1], [np.nan]], 3, [-1, 0, 1, 2, np.nan]),
    ),
    **dict.fromkeys(["gammainc", "gammaincc"], ([[2], [0], [np.nan]], [-1, 0, 1, np.inf, np.nan])),
    **dict.fromkeys(["gammaincinv", "gammainccinv"], ([[2], [np.nan]], [-1, 0, 1, 2, np.nan])),
    **dict.fromkeys(["xlogy", "xlog1py"], ([[0], [1]], [-1, 0, np.inf, np.nan])),
    "betaln": ([0, 1, np.inf, np.nan], 2),
    "ndtri_exp": ([-np.inf, 0, 1, np.nan],),
    "stdtr": ([[3], [np.inf], [np.nan]], [-np.inf, -1, 0, np.inf, np.nan]),
    "stdtrit": ([[3], [np.inf], [np.nan]], [0.1, 0.5, 1, 2, np.nan]),
    "zeta": (2, [0, np.inf, np.nan]),
}


@pytest.fixture(scope="module")
def evaluate(tab, static_url):
    def evaluated(expression):
        imports = "import json, scipy.special, gridbayes as gb\nfrom gridbayes.data import Upload"
        reply = page.evaluate(RUN, f"{imports}\njson.dumps({expression})")
        assert not reply.startswith("PythonError"), reply
        return json.loads(reply)

    with tab(f"{static_url}index.html") as page:
        page.evaluate(START, f"{static_url}runtime/engine/start.js")
        yield evaluated


@pytest.fixture
def in_browser(evaluate):
    def call(name, *args):
        given = json.dumps([np.asarray(each).tolist() for each in args])
        return np.array(evaluate(f"scipy.special.{name}(*json.loads('{given}')).tolist()"))

    return call


def test_a_module_that_the_start_puts_off_is_whole_when_it_is_used(evaluate):
    modules = "__import__('sys').modules"
    assert evaluate(f"[k for k in ('asyncio.events', '_ctypes') if k in {modules}]") == []
    assert evaluate("__import__('asyncio.queues').queues.Queue(3).maxsize") == 3
    assert evaluate("__import__('numpy').ones(3).ctypes.shape[0]") == 3
    assert evaluate("(p := __import__('pickle')).loads(p.dumps([1, 'a']))") == [1, "a"]


def test_every_function_that_the_engine_imports_is_tested():
    imported = {name for name, f in vars(used).items() if f is getattr(special, name, None)}
    assert imported and {name for name in imported if name[0] != "_"} <= ARGUMENTS.keys()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_far_into_the_tails(in_browser, name):
    expected = getattr(special, name)(*ARGUMENTS[name])
    floor = 1e-9 if name in ("gammaln", "betaln", "digamma") else 1e-290  # these cross zero
    known = ~np.isnan(expected)  # SciPy gives up on a few of the Beta's quantiles
    found = in_browser(name, *ARGUMENTS[name])
    assert known.mean() > 0.95
    np.testing.assert_allclose(found[known], expected[known], 1e-7, floor)


@pytest.mark.parametrize("name", ["betainc", "betaincc", "gammainc", "gammaincc"])
def test_counts_in_the_millions_and_billions(in_browser, name):
    a, b = 1e6 * np.sqrt(A), 1e6 * np.sqrt(B)
    if "beta" in name:
        shapes, x = [a, b], getattr(special, f"{name}inv")(a, b, P)
    else:  # SciPy's own lower tail of a large Gamma is wrong past 4.5 sds
        shapes, x = [a], special.gammainccinv(a, np.minimum(P, 1 - 1e-5))
    x[:3] = 0, 1, (a / (a + b) if "beta" in name else a)[2]
    expected = getattr(special, name)(*shapes, x)
    np.testing.assert_allclose(in_browser(name, *shapes, x), expected, 1e-6)


@pytest.mark.parametrize("name", EDGES)
def test_at_the_edges_of_the_domain(in_browser, name):
    expected = getattr(special, name)(*EDGES[name])
    np.testing.assert_allclose(in_browser(name, *EDGES[name]), expected, 1e-12, 1e-15)


def test_a_scalar_gives_a_scalar_and_nothing_gives_nothing(in_browser):
    assert in_browser("gammaincinv", 2, 0.5).shape == ()
    assert in_browser("betainc", 2, 3, []).shape == (0,)


@pytest.mark.parametrize("name", examples.NAMES)
def test_an_example_has_the_same_answer_as_outside_a_browser(evaluate, name):
    model, data = gb.example(name)
    fit = f"gb.fit({model.read_text('utf-8')!r}, Upload('data', {data.read_bytes()!r}))"
    found = evaluate(f"{fit}.summary().to_dict()")["parameters"]
    for parameter, expected in gb.fit(model, data).summary().to_dict()["parameters"].items():
        assert found[parameter] == pytest.approx(expected, abs=3e-3 * expected["sd"])


def test_like_groups_are_solved_together(evaluate):
    model = "y ~ StudentT(4, m[g], s[g])\nm[g] ~ Normal(0, 9)\ns[g] ~ HalfNormal(5)"
    data = {"g": [i // 12 for i in range(288)], "y": np.sin(np.arange(288)).tolist()}
    there = evaluate(f"gb.fit({model!r}, {data}).summary().to_dict()")
    here = gb.fit(model, data).summary().to_dict()
    assert there["method"] == here["method"] == "adaptive quadrature"
    assert there["parameters"]["s[7]"] == pytest.approx(here["parameters"]["s[7]"], abs=1e-4)


def test_rows_can_be_repeated_more_often_than_32_bits_can_count(evaluate):
    model, data = "y ~ Bernoulli(p) repeated(n)\np ~ Beta(1, 1)", {"y": [0, 1], "n": [6e9, 2e9]}

    found = evaluate(f"gb.fit({model!r}, {data}).summary().to_dict()")
    assert found["parameters"]["p"]["mean"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "name", ["csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "feather", "parquet"]
)
def test_each_kind_of_file_is_read(evaluate, name, tmp_path):
    frame, path = pd.DataFrame({"k": np.arange(20_000) % 7, "n": 9}), tmp_path / f"data.{name}"
    write = getattr(frame, f"to_{name.partition('.')[0].replace('xlsx', 'excel')}")
    write(path) if name == "feather" else write(path, index=False)
    fit = f"gb.fit('k ~ Binomial(n, p)\\np ~ Beta(1, 1)', Upload('data', {path.read_bytes()!r}))"
    assert evaluate(f"{fit}['p'].mean") == pytest.approx((frame.k.sum() + 1) / 180_002, abs=1e-6)


def test_a_fit_that_runs_out_of_memory_says_so(evaluate):
    replies = "__import__('gridbayes.web.workbench.replies', fromlist=['lines'])"
    greedy = "lambda job: [[__import__('numpy').empty(10**8) for _ in range(6)]]"
    evaluate(f"{replies}.TASKS.update(greedy={greedy})")
    (reply,) = evaluate(f"""list({replies}.lines(b'{{"task": "greedy"}}'))""")
    assert "more memory than the workbench has" in reply
