import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import kernelgraph as kg
from kernelgraph.formats import tables
from kernelgraph.formats.files import decoded
from support import run

CLEAN = {"x": [1.5, -1234.25], "y": [2, 30000]}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return {name: column.tolist() for name, column in tables.read(tmp_path / "t.csv", **options).items()}

    return read


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n-1234.25,30000\n",
        "x;y\r\n1,5;2\r\n-1234,25;30000",
        "x;y\r1,5;2\r-1.234,25;30.000\r",
        "x\ty\n1,5\t2\n-1\u00a0234,25\t30 000\n",
        "x;y\n1.5;2\n-1'234.25;30'000\n",
        'x,y\n1.5,2\n"-1,234.25","30,000"\n',
        '"x","y"\n"1,5","2"\n"-1234,25","30000"\n',
        "sep=;\nx;y\n1,5;2\n-1234,25;30000\n",
        "Survey of 2024,\n,\nx,y\n\n1.5,2\n,\n-1234.25,30000\n,\n\n",
        "Survey, first part\nSamples;2\nPlace;Zürich\n\nx;y\n1,5;2\n-1234,25;30000\n",
        "x,y\n[m],(kg)\n1.5,2\n-1234.25,30000\n",
        "x,y\n---,---\n1.5,2\n-1234.25,30000\n",
        'name,x,note,y\nA,1.5,"a; b,\nc",2\nB,-1234.25,"5"" pipe",30000\n',
        "x,y,\n 1.5 , 2 ,\n(1234.25),3E+04,\n",
        "x|y\n150%|$2\n\u22121234.25|$30,000\n",
        "# made by NumPy\n# x y\n  1.5   2\n# a remark\n-1234.25 30000\n",
        "day,x,y\n2024-01-02,1.5,2\n03/01/2024,1234.25-,30000\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(read, encoding):
    assert read("Höhe (m);2 x;in;in\n1,5;2;3;4\n", encoding) == {"Höhe_m": [1.5], "_2_x": [2], "_in": [3], "_in2": [4]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_short_text_full_of_symbols_is_decoded_exactly(encoding):
    for text in ("", "°C;µm;€\n1;2;3\n", "£,¥\n£1,¥2\n", "ÄÖÜ;ÀÉÈÊ\n1\u00a0234;2\n", "€\n" + "1.5\n" * 30):
        assert decoded(text.encode(encoding)) == text


def test_a_remark_in_another_encoding_does_not_hide_the_numbers(read):
    assert read("# 測定、二回\nx,y\n1,2\n", "shift-jis") == {"x": [1], "y": [2]}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1,5\n2,25\n", {"column1": [1, 2], "column2": [5, 25]}),
        ("# two runs, by hand\n1 5 3\n", {"column1": [1], "column2": [5], "column3": [3]}),
        ("x\n1,5\n2\n", {"x": [1.5, 2]}),
        ("Title\n\nx\n1.234\n", {"x": [1.234]}),
        (",x\n0,1.5\n", {"column1": [0], "x": [1.5]}),
        ("id,x\nA,1\nB,2\n7,3\n", {"x": [1, 2, 3]}),
        ("x,on\n,TRUE\nn/a,false\n3,true\n", {"x": [np.nan, np.nan, 3], "on": [1, 0, 1]}),
        ("n\n9007199254740993\n", {"n": [9007199254740993]}),
    ],
)
def test_other_tables(read, text, columns):
    np.testing.assert_equal(read(text), columns)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("x;y\n7;1\n1,234;2\n", 3, "'1,234' may be 1234 or 1.234"),
        ("x;y\n1.234;2\n", 2, "'1.234' may be 1.234 or 1234"),
        ("x\n1,5\n2,5\n", 2, "one number or several"),
        ("x;y\n1,5;2\n2.5;3\n", 3, "'2.5' in column 1 has no decimal comma"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", 2, "4 cells, not 2"),
        ("x,y\n1,2\n1,000.5,2\n3,4\n", 3, "3 cells, not 2"),
        ("x,y\n1,2\n\n3\n4,5\n", 4, "ends before column 2"),
        ("x,y\n1,oops\n3,4\n", 2, "'oops' in column 2"),
        ("x\n#DIV/0!\n3\n", 2, "'#DIV/0!' in column 1"),
        ("n,x\na,1\nb,2\nTotal,3\n", 4, "'Total'"),
        ('x,n\n1,a\n2,"b\n3,c\n', 3, "quote"),
        ("a,b\nc,d\n", 2, "no column holds numbers"),
        ("\n\n", None, "empty"),
        ("PK\3\4\0\0", None, "not text"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(read, text, line, words):
    with pytest.raises(kg.Error) as caught:
        read(text)
    assert (caught.value.line, caught.value.exit_status) == (line, 2)
    assert words in caught.value.message and caught.value.file.endswith("t.csv")


def test_the_decimal_mark_can_be_chosen(read):
    assert read("x;y\n1,234;2\n", decimal="comma")["x"] == [1.234]
    assert read("x;y\n1,234;2\n", decimal="point")["x"] == [1234]
    assert read("1,5\n2,5\n", decimal="comma") == {"column1": [1.5, 2.5]}


def test_a_column_that_looks_like_numbers_is_not_left_out_in_silence(read, caplog):
    assert read("name,mass,gap,x\nA,3 kg,,1\n") == {"x": [1]}
    assert [record.getMessage() for record in caplog.records] == [
        "t.csv: column 'mass' is left out, since it holds text, such as '3 kg' on line 2",
        "t.csv: column 'gap' is left out, since it is empty",
    ]


@given(arrays(st.sampled_from(["f4", "f8", "i4"]), array_shapes(max_dims=2)), st.sampled_from([".csv", ".tsv"]))
def test_what_is_written_is_read_back_exactly(tmp_path, array, suffix):
    tables.write(path := tmp_path / f"t{suffix}", array)
    table = tables.as_array(tables.read(path, header="no"))
    np.testing.assert_array_equal(table.astype(array.dtype).reshape(array.shape), array)


@pytest.mark.parametrize(
    ("table", "words"),
    [({"a": [1, 2], "b": [3]}, "'a' has 2 rows and 'b' has 1"), (np.zeros((2, 2, 2)), "reshape"), ("a", "not text")],
)
def test_what_is_not_a_table_is_not_written(tmp_path, table, words):
    with pytest.raises(kg.Error, match=words):
        run({"type": "file.write_csv"}, {"table": table, "path": tmp_path / "t.csv"})
    assert not any(tmp_path.iterdir())


def test_a_heading_never_becomes_a_spreadsheets_formula(tmp_path):
    tables.write(path := tmp_path / "t.csv", dict.fromkeys(["=1+1", " @a", "b;-c", "d-e"], np.ones(1)))
    assert path.read_text().splitlines()[0] == "_=1+1,_ @a,b;_-c,d-e"
