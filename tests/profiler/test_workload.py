import pytest

from gemmary import ManifestError
from gemmary.profiler.workload import Row, read_workload

ROW = Row(1, 2, 3, element="f16", layout_a="col")


@pytest.mark.parametrize(
    "saved",
    [
        "m,n,k,element,layout_a\n1,2,3,f16,col\n",
        "\ufeffM;N;K;Element;Layout A;\r\n1; 2; 3;float16;column_major;\r\n;;;;;\r\n",
        '\n"k"\t"n"\t"m"\telement\tlayout_a\n3\t2\t1\thalf\tCOL',
        "sep=;\nLayers, 2026\n\nm;n;k;element;layout_a;notes\n1,0;2,00;3,0E+00;f16;col;new\n",
    ],
)
def test_as_people_save_it(saved, write):
    assert read_workload(write(saved, "w.csv")) == [ROW]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("m,n\n1,2", ":1: no line names"),
        ("m,n,k,elemnt\n1,2,3,f16", ":1: elemnt: .*Try element"),
        ("m,n,k\n1,2,3\n1.024,2,3", ":3: m: `1.024` is not a positive whole number"),
        ("m,n,k\n1,024,2,3", ":2: a value lies under no column"),
        ("suite,m,n,k\nx,1,2,3\nTotal,1,2,3", ":3: this is a line of totals"),
        ("m,n,k\n", "no problems"),
    ],
)
def test_mistakes_have_lines(saved, message, write):
    with pytest.raises(ManifestError, match=message):
        read_workload(write(saved, "w.csv"))


@pytest.mark.parametrize(
    ("cell", "size"),
    [
        ("4 096", 4096),
        ('"4,096.00"', 4096),
        ("4.096E+03", 4096),
        ("4.1E+03", None),
        ("1.000", None),
    ],
)
def test_a_spreadsheets_number_is_exact_or_refused(cell, size, write):
    path = write(f"m,n,k\n{cell},1,1", "w.csv")
    if size:
        assert read_workload(path) == [Row(size, 1, 1)]
    else:
        with pytest.raises(ManifestError, match="Write digits alone"):
            read_workload(path)
