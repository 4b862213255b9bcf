import pickle

import numpy as np
import pandas as pd
import pytest

from gridbayes.data import Upload, read
from gridbayes.errors import DataError


def csv(content, name="f.csv"):
    return read(Upload(name, content.encode()))


def test_single_values_broadcast():
    assert len(read({"water": 6})) == 1
    table = read({"n": np.int8(9), "g": "ab", "y": range(3), "z": (v for v in (4, 5, 6))})
    assert table.numbers("n").tolist() == [9, 9, 9]
    assert table.numbers("z").tolist() == [4, 5, 6]
    assert table.labels("g")[0] == ("ab",)
    assert read({"y": np.array(2.5)}).numbers("y").tolist() == [2.5]
    assert len(read({})) == len(read([])) == len(read({"y": []})) == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "x has 2, y has 1"),
        ({"x": np.eye(2)}, "flat list"),
        ({"x": {1, 2}}, "flat list"),
        ([1, 2], "does not name"),
        (np.ones(3), "not a table"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "same name"),
    ],
)
def test_not_a_table(source, message):
    with pytest.raises(DataError, match=message):
        read(source)


def test_shares_no_memory_with_the_caller():
    values, frame, rows = np.ones(2), pd.DataFrame({"y": [1.0, 1.0]}), np.array([0, 1])
    tables = read({"y": values}), read(frame), read({"y": [1, 1, 5]}).take(rows)
    values[0] = frame.iloc[0, 0] = rows[0] = 2
    for table in tables:
        assert table.numbers("y").tolist() == [1, 1]
        with pytest.raises(ValueError, match="read-only"):
            table.numbers("y")[0] = 3


def test_find():
    table = read({"Age ": 1, "x": 2, "X": 3, "Dose": 4, "DOSE": 5})
    assert [table.find(name) for name in ("age", "x", "X", "y")] == ["Age ", "x", "X", None]
    with pytest.raises(DataError, match="'Dose' and 'DOSE'"):
        table.find("dose")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["s10", "s2", "B", "a", 10, -1.5, 2.0], ("-1.5", "2", "10", "a", "B", "s2", "s10")),
        (["1.0", "1", 1, "2.50"], ("1", "2.5")),
        (["007", "7", "07"], ("007", "07", "7")),
        (["12E4", "7F21"], ("7F21", "12E4")),
        (["9007199254740993", "9007199254740992"], ("9007199254740992", "9007199254740993")),
        (["None", "Na", "-"], ("-", "Na", "None")),
        (["yes", "no"], ("no", "yes")),
        ([True, False], ("False", "True")),
        (np.array([0.1, 2], np.float32), ("0.1", "2")),
        ([0.0, -0.0], ("0",)),
    ],
)
def test_labels(cells, expected):
    assert read({"g": cells}).labels("g")[0] == expected
    assert read({"g": cells[::-1]}).labels("g")[0] == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a", "b", "A"], r"letter case, in rows 1 and 3 of the data \(g = 'a', 'A'\)"),
        (["1.1", "1.10"], "how one number is written"),
        (["a", None, float("nan"), " ", "NA"], "rows 2, 3, 4 and 5 .*--drop-missing"),
    ],
)
def test_label_refusals(cells, message):
    with pytest.raises(DataError, match=message):
        read({"g": cells}).labels("g")


def test_rows_that_were_left_out_do_not_matter():
    table = csv("g,y\na,1\nA,oops\nb,3\nb,4\n").take(np.array([True, False, True, True]))
    for index in (slice(-2, None), [-2, -1], [False, True, True]):
        part = table.take(index)
        assert part.numbers("y").tolist() == [3, 4]
        assert part.labels("g")[0] == ("b",)
        assert part.row_numbers.tolist() == [4, 5]
    assert table.labels("g")[0] == ("a", "b")
    assert table.take([]).labels("g")[0] == ()


def test_a_part_keeps_the_decimal_mark_of_the_whole():
    part = csv("y\n1,234\n2,5\n").take([0])
    assert pickle.loads(pickle.dumps(part)).numbers("y").tolist() == [1.234]
    assert part.concat(read({"y": "1.234"}), ["y"]).numbers("y").tolist() == [1.234, 1.234]


def test_a_pickled_part_holds_its_own_rows_only():
    part = csv("g,y\n" + "a,1.5\nb,2.5\n" * 20_000).take([1])
    stored = pickle.dumps(part)
    assert len(stored) < 2_000
    assert pickle.loads(stored).describe([True], "g", "y") == "row 3 of f.csv (g = 'b'; y = 2.5)"


def test_concat():
    first = csv("g,y,unused\n1,1,x\nb,2,x\n")
    both = first.concat(csv("Y,G\n\n-3,1.0\n", "new.csv"), ["g", "y"])
    assert both.names == ("g", "y")
    assert both.labels("g")[1].tolist() == [0, 1, 0]
    assert both.describe(both.numbers("y") < 0, "y") == "row 3 of new.csv (y = -3)"
    with pytest.raises(DataError, match="no column g in the data"):
        first.concat(read({"y": 1}), ["g", "y"])


def test_describe():
    table = csv("count\n2\n-1\n3.5\n", "counts.csv")
    assert table.describe([0, 1, 1], "count") == "rows 3 and 4 of counts.csv (count = -1, 3.5)"
    assert read({"y": range(99)}).describe(True) == "rows 1, 2, 3, 4, 5 and 94 more of the data"


@pytest.mark.parametrize(
    "rows",
    [
        "a,1\nb,2\nTotal,3",
        "a,0.1\nb,0.2\nGrand total:,0.15",
        "a,1\nb,2\n,3",
        "a,1\nb,2\nAll,3",
        "a,1\nb,2\nAverage,1.5",
        "a,31\nb,25\nc,40\nd,28\ne,124",
    ],
)
def test_totals(rows):
    table = csv("g,y\n" + rows)
    with pytest.raises(DataError, match=f"totals row.* row {len(table) + 1} of f.csv"):
        table.check_totals(["y"])
    table.take(slice(-1)).check_totals(["y"])


def test_honest_rows_are_not_totals():
    rng = np.random.default_rng(0)
    honest = ["a,1\nb,2\nc,3", "a,100\nb,100\nc,200", "a,0\nb,0\nc,0", "Good,9\nPoor,2\nAverage,4"]
    tables = [csv("g,y\n" + rows) for rows in [*honest, "Total,5\nShell,6\nTotal,7"]]
    tables += [read({"y": rng.poisson(m, n)}) for m in (0.3, 2, 30) for n in [*range(1, 9)] * 50]
    for table in tables:
        assert table.check_totals(["y"]) is None


def test_digest_tells_data_apart():
    columns = [[1, 2], [2, 1], [1, None], [1, 2, 3], ["a", "b"], ["b", "a"], ["a", "c"], ["ab"]]
    assert len({read({"y": values}).digest(["y"]) for values in columns}) == len(columns)
