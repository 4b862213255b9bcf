"""The general numerical tools, each against a closed form."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats
from scipy.interpolate import PchipInterpolator

from gridbayes.formula.logarithms import log_beta, log_rising
from gridbayes.numerics.batched import SumByLabel
from gridbayes.numerics.interpolation import RisingCurve
from gridbayes.numerics.lattice import lattice
from gridbayes.numerics.newton import climb
from gridbayes.numerics.regression import Ridge
from gridbayes.numerics.scan import scan


def start(*u, step=0.1):
    return np.array([u], float), step * np.eye(len(u))[None]


@pytest.mark.parametrize("seed", range(5))
def test_newton_finds_a_gaussians_mean_and_covariance_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    root = 10 ** rng.uniform(-4, 4, (4, 1)) * rng.normal(size=(4, 4))
    mean, whiten = 100 * root @ rng.normal(size=4), np.linalg.inv(root)
    found = climb(lambda u: -np.square((u - mean) @ whiten.T).sum(axis=1) / 2, *start(0, 0, 0, 0))
    assert found.converged.all()
    assert whiten @ (found.u[0] - mean) == pytest.approx(0, abs=1e-3)
    assert np.linalg.svd(whiten @ found.basis[0])[1] == pytest.approx(1, abs=1e-3)


def test_newton_follows_a_curved_valley():
    def rosenbrock(u):
        return -1e4 * (np.square(1 - u[:, 0]) + 100 * np.square(u[:, 1] - u[:, 0] ** 2))

    assert climb(rosenbrock, *start(-1.2, 1)).u[0] == pytest.approx([1, 1], abs=0.01)


def test_newton_stays_in_the_span_of_its_basis():
    def f(u):
        return -np.square(u[:, 0]) - np.square(u[:, 1] - 2 * u[:, 0])

    found = climb(f, np.array([[3.0, 0]]), np.array([[[0], [1.0]]]))
    assert found.u[0] == pytest.approx([3, 6])


def test_newton_does_not_leap_to_a_higher_hill():
    def hills(u):
        return np.maximum(-np.square(u[:, 0]) / 2, 50 - np.square(u[:, 0] - 39) / 2)

    assert climb(hills, *start(-1, step=1)).u[0] == pytest.approx(0, abs=1e-6)


def test_newton_stops_at_a_cliff_and_says_when_there_is_no_maximum():
    calls = []

    def cliff(u):
        calls.append(len(u))
        return np.where(u[:, 0] < 1, u[:, 0], -np.inf)

    assert climb(cliff, *start(-5)).u[0] == pytest.approx(1, abs=0.05)
    assert len(calls) < 60
    assert not climb(lambda u: -np.logaddexp(0, -u[:, 0]), *start(0)).converged[0]


def test_starts_on_one_hill_merge_and_those_on_another_do_not():
    u = np.linspace(-9, 9, 12)[:, None]
    found = climb(lambda u: -np.cosh(abs(u[:, 0]) - 4) * 9, u, np.full((12, 1, 1), 0.1), merge=True)
    survivors = found.u[np.isfinite(found.height), 0]
    assert set(survivors.round()) == {-4, 4}
    assert len(survivors) < 6


def test_a_start_does_not_merge_into_a_far_higher_peak_beside_it():
    def f(u):
        return np.maximum(-np.cosh(u[:, 0]), 30 - np.square((u[:, 0] - 1) / 1e-3))

    found = climb(f, np.array([[-0.9], [1.0]]), np.array([[[0.5]], [[1e-3]]]), merge=True)
    assert found.height == pytest.approx([-1, 30], abs=0.1)


def test_newton_sees_an_sd_under_a_huge_log_density():
    found = climb(lambda u: -1e17 - np.square(u[:, 0]) / 2, *start(0, step=1))
    assert abs(found.basis.item()) == pytest.approx(1, rel=1e-3)


def test_a_scan_of_a_smooth_function_takes_one_call():
    peaks = scan(lambda u: -np.square(u[:, 0] - 3), np.arange(-20.0, 20)[None, :, None], 10**5)
    assert (peaks.u.tolist(), peaks.points, peaks.resolved) == ([[3]], 40, True)


def test_a_scan_resolves_a_periodogram_or_says_that_it_could_not():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1000, 200)
    y = np.sin(1.234 * t) + rng.normal(size=200)

    def power(u):
        return abs(np.exp(1j * u * t) @ y)

    line = np.linspace(0, 3, 40)[None, :, None]
    assert scan(power, line, 10**5).u[0] == pytest.approx(1.234, abs=2e-3)
    assert not scan(power, line, 300).resolved


def test_a_rising_curve_has_the_knots_of_pchip_and_is_straight_outside():
    x, y = np.cumsum(np.random.default_rng(0).exponential(size=(2, 12)) ** 3, axis=1)
    value, slope = (curve := RisingCurve(x, y))(x)
    assert value == pytest.approx(y)
    assert slope[1:-1] == pytest.approx(PchipInterpolator(x, y)(x[1:-1], 1))
    assert curve(2 * x[-1:] - x[-2])[0] == pytest.approx(2 * y[-1] - y[-2])


def test_a_rising_curve_s_slope_and_inverse():
    x, y = np.cumsum(np.random.default_rng(0).exponential(size=(2, 12)) ** 3, axis=1)
    curve, wide = RisingCurve(x, y), np.linspace(x[0] - 3, x[-1] + 3, 500)
    value, slope = curve(wide)
    differences = (curve(wide + 1e-6)[0] - curve(wide - 1e-6)[0]) / 2e-6
    assert slope == pytest.approx(differences, rel=1e-4, abs=np.spacing(value[-1]) / 1e-6)
    assert np.array(curve.inverse(value)) == pytest.approx(np.array([wide, slope]))


@pytest.mark.parametrize("dimensions", range(1, 7))
def test_a_lattice_extends_and_beats_chance(dimensions):
    whole, first = lattice(2048, dimensions), lattice(256, dimensions)
    rest = lattice(2048, dimensions, had=256)
    assert np.sort(np.concatenate([first, rest], axis=2)) == pytest.approx(np.sort(whole))
    values = stats.beta.pdf(whole, 3, 3).prod(axis=0)
    assert abs(values.mean() - 1) < values.std() / np.sqrt(values.size) / 5


OVERLAPPING = """
import threading
import threadpoolctl
from gridbayes.numerics.runtime import quietly

def threads():
    return {i["num_threads"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"}

entered, left = threading.Event(), threading.Event()
second = threading.Thread(target=quietly(lambda: (entered.set(), left.wait())))
quietly(lambda: (second.start(), entered.wait(), print(threads())))()
print(threads())
left.set()
second.join()
print(threads())
"""


def python(script, **settings):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=True
    ).stdout.split()


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="BLAS has one thread anyway")
def test_blas_gets_its_threads_back_from_whichever_fit_ends_last():
    assert python(OVERLAPPING, OPENBLAS_NUM_THREADS="2") == ["{1}", "{1}", "{2}"]


def test_a_fit_needs_no_threadpoolctl():
    script = (
        "import sys; sys.modules['threadpoolctl'] = None; import gridbayes as gb; "
        "print(round(gb.fit('x ~ Normal(3, 1)')['x'].mean))"
    )
    assert python(script, OPENBLAS_NUM_THREADS="2") == ["3"]


@pytest.mark.parametrize("points", [3, 3000])
def test_sums_by_label_are_the_same_on_few_points_and_on_many(points):
    rng = np.random.default_rng(0)
    codes = rng.choice([0, 1, 3, 4], 30)
    x = rng.normal(size=(2, len(codes), points))
    x[0, 0, 0] = -np.inf
    expected = np.stack([x[:, codes == label].sum(axis=1) for label in range(6)], axis=1)
    assert np.allclose(SumByLabel(codes, 6, axis=-2)(x), expected)


def test_a_large_regression_s_residuals_are_those_of_leaving_each_point_out():
    rng = np.random.default_rng(0)
    terms, y, weights = rng.normal(size=(200, 3000)), rng.normal(size=3000), rng.random(3000)
    residuals = Ridge(terms, weights).residuals(y)
    for i in (0, 2999):
        roots = np.sqrt(weights) * (np.arange(3000) != i)
        coefficients = np.linalg.lstsq((terms * roots).T, y * roots)[0]
        assert residuals[i] == pytest.approx(y[i] - coefficients @ terms[:, i])


@pytest.mark.parametrize("powers", [(-300, 0), (-3, 5), (0, 300)])
def test_log_gammas_of_long_arrays(powers):
    a, b = 10 ** np.random.default_rng(0).uniform(*powers, (2, 10_000))
    assert log_beta(a, b) == pytest.approx(special.betaln(a, b), abs=3e-9, rel=1e-12, nan_ok=True)
    with np.errstate(all="ignore"):
        assert abs(log_rising(a, 2.0) - np.log(a) - np.log1p(a)).max() < 3e-9
