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
        'notes,m,n,k,Data type,A layout,"more\nnotes"\n"two\n\nlines" ,1,2,3,fp16,col,"4,5\n6,7"',
        "layer,m,n,k,element,layout_a\nsum,1,2,3,f16,col\n",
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
        ("layer,m,n,k\nx,1,2,3\ny,1,1,1\nSum:,2,3,4", ":4: this is a line of totals"),
        ("layer,m,n,k\nx,1,1,1\nsubtotal,1,1,1\ny,2,2,2\nGrand total,3,3,3", "(?s):3: .*:5: "),
        ("m,n,k\n", "no problems"),
        ('m,n,k,notes\n1,2,3,x\n1,2,3,"wide\n4,5,6,x\n', ":3: a quote .* never closes"),
        ('m,n,k,notes\n1,2,3,x\n1,2,3,"', ":3: a quote .* never closes"),
        ('"Layers\nm,n,k\n1,2,3\n', ":1: a quote .* never closes"),
        ('m,n,k,notes\n1,2,3,x\n4,5,6,"\n7,8,9,"\n', ":3: a quote .* down to line 4"),
        ('m,n,k,notes\n4,5,6,"\n7,8,"\n', ":2: a quote .* down to line 3"),
        ('layer;m;n;k\rx;1;2;3\r";4;5;6\r";7;8;9\r', ":3: a quote .* down to line 4"),
        ('m,n,k,notes\n"1,024",2,3,"wide\n4,5,6,"tall"\n', ":2: a quote .* down to line 3"),
        ('m,n,k,"notes\n1,2,3,"x"\n4,5,6,y\n', ":1: a quote .* down to line 2"),
        ('m,n,k,notes\n1,2,3,"a\nb"\n0,2,3,"c\nd"', ":4: m: `0`"),
        ("m,n,k,beta\n1,2,3,some", ":2: beta: `some` is not a number"),
        ('m,n,k,alpha\n1,2,3,"1,024"', ":2: alpha: `1,024` is not a number"),
        ("m,n,k,beta\n1,2,3,NaN", ":2: beta: `NaN` is not a number"),
        ("m,n,k,split_k_slices\n1,2,3,0", ":2: split_k_slices: `0`"),
        ("m,n,k,batch size,batches\n1,2,3,4,5", ":1: batch: this column appears twice"),
        (b"PK\x03\x04\x14\x00\xff", "a workbook .*Save it as CSV"),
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
        ("3E+00", 3),
        ("3E+03", None),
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


def read(path, **keywords):
    ignored = []
    return read_workload(path, on_ignored=ignored.extend, **keywords), ignored


def test_a_column_is_read_or_named(write):
    saved = ";m;n;k;batch_size;Alpha;beta;Split-K;meta;\n0;1;2;3;4;0,5;1\u22122i;8;x;\n"
    row = Row(1, 2, 3, batch=4, alpha=0.5, beta=1 - 2j, split_k_slices=8)
    assert read(write(saved, "w.csv")) == ([row], ["column 1", "meta"])


def test_a_batch_size_beside_a_batch_is_the_users_own(write):
    path = write("m,n,k,batch_size,batch\n1,2,3,32,4", "w.csv")
    assert read(path) == ([Row(1, 2, 3, batch=4)], ["batch_size"])


@pytest.mark.parametrize(
    "saved",
    [
        "layer,m,n,k\nx,8,8,8\nsum,8,8,8",
        "layer,m,n,k\nx,8,8,8\ny,8,8,8\ntotal,8,8,8",
        "layer,operation,m,n,k\nx,p,4,4,4\ny,p,4,4,4\nsum,p,8,8,8",
        "operation,m,n,k\np,4,4,4\np,4,4,4\nsum,8,8,8",
    ],
)
def test_a_row_named_sum_need_not_be_totals(saved, write):
    rows, _ = read(write(saved, "w.csv"), operations=["p", "sum"])
    assert (len(rows), rows[-1].m) == (saved.count("\n"), 8)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("9" * 140_000 + ",1,1", ":2: a cell is over 131072 characters"),
        ("9" * 100_000 + ",1,1", ":2: m: `999"),
        ("x,1,1\n" * 5000, "\nAnd 4980 more."),
    ],
    ids=["too long", "long", "many"],
)
def test_a_refusal_is_short(body, message, write):
    path = write("m,n,k\n" + body, "w.csv")
    with pytest.raises(ManifestError, match=message) as refusal:
        read_workload(path)
    assert len(str(refusal.value).replace(str(path), "")) < 2000
