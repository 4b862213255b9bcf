"""The site as it is built, with its real runtime."""

import gzip
import os
import subprocess
import sys


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_two_builds_are_byte_identical(static_site, tmp_path):
    code = "from gridbayes.web.site import build; build('again')"
    elsewhere = os.environ | {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=elsewhere, check=True)
    first, second = contents(static_site[0]), contents(tmp_path / "again")
    assert [name for name in first | second if first.get(name) != second.get(name)] == []


def test_the_runtime_is_under_ten_megabytes_gzipped(static_site):
    files = contents(static_site[0] / "runtime").values()
    assert 0 < sum(len(gzip.compress(data, 6)) for data in files) < 10_000_000
