"""A short run of benchmarks/calibration.py."""

import runpy
from pathlib import Path

import pytest

CALIBRATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))


@pytest.mark.parametrize("method", CALIBRATION["MODELS"])
def test_the_truth_ranks_uniformly_among_the_draws_but_not_among_narrowed_ones(method):
    fits = 6 if method in CALIBRATION["FEWER"] else 16
    result = CALIBRATION["calibrate"](method, fits, narrowing=0.6)
    assert not result.refused
    assert result.p_value > CALIBRATION["LEVEL"] > result.control
