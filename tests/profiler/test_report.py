import csv
import io

import pytest

from gemmary.profiler.report import Report
from gemmary.profiler.session import Measurement
from gemmary.profiler.workload import Row, read_workload


def report_of(*rows, **circumstances):
    report = Report(file := io.StringIO(newline=""), **circumstances)
    for row in rows:
        report.add(Measurement(row))
    return file.getvalue()


@pytest.mark.parametrize("before", ["", " ", "\t", "x\r", "x\n", "x\r\n ", "x\t", "x;", 'x;"'])
@pytest.mark.parametrize("formula", ["=2+2", "+A1", "-A1", "@SUM(A1)"])
def test_no_text_becomes_a_formula(before, formula):
    text = report_of(Row(1, 2, 3, suite=before + formula), command=before + formula)
    assert len(list(csv.reader(io.StringIO(text, newline="")))) == 2
    for delimiter in ",;\t":
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        assert not [c for line in lines for c in line if c.strip().startswith(tuple("=+-@"))]


def test_a_report_is_a_workload_of_the_same_problems(write):
    rows = [
        Row(1, 2, 3, 4, "=1+1", alpha=1 / 3, beta=-1e-30, split_k_slices=2),
        Row(5, 6, 7, suite='x\r=2; -3, "y"', alpha=complex(0, -0.1234567), beta=1 + 2j),
        Row(8, 9, 10, suite="sum", element="f16", layout_b="col", beta=0.0),
    ]
    assert read_workload(write(report_of(*rows, command="caf\udce9"), "out.csv")) == rows
