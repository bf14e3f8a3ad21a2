"""Which row of a CSV file is its headings. None is dropped, or read as data, on a guess."""

import numpy as np
import pytest
from numpy import inf, nan

import kernelgraph as kg
from kernelgraph.formats import tables
from support import run


@pytest.fixture
def read(tmp_path):
    def read(text, header="auto"):
        (tmp_path / "t.csv").write_text(text.replace("|", "\n") + "\n", "utf-8")
        return {name: column.tolist() for name, column in tables.read(tmp_path / "t.csv", header=header).items()}

    return read


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("x,true,pred|0,1.5,2|1,2.5,3", {"x": [0, 1], "true": [1.5, 2.5], "pred": [2, 3]}),
        ("sus,inf,nan,None|9,1,0,4", {"sus": [9], "inf": [1], "nan": [0], "_None": [4]}),
        ("x,true", {"x": [], "true": []}),
        ("Run 3||Wind speed\tGust|1.5\t2|3\t4", {"Wind_speed": [1.5, 3], "Gust": [2, 4]}),
        ("x,x,x2,T1,T1,T2|1,2,3,4,5,6", {"x": [1], "x3": [2], "x2": [3], "T1": [4], "T1_2": [5], "T2": [6]}),
        ("Na,K|1,2", {"Na": [1], "K": [2]}),
        ("time,depth|s,m|1,2|3,4", {"time": [1, 3], "depth": [2, 4]}),
        ("Dive 7||v,a,T,share|km/h,m/s^2,°C,%|1,2,3,4", {"v": [1], "a": [2], "T": [3], "share": [4]}),
        ("day,n,rho|yyyy-mm-dd,-,kg m-3|2024-01-02,1,2", {"n": [1], "rho": [2]}),
        ("time,count|Seconds,|1,2", {"time": [1], "count": [2]}),
        ("# time depth|# s m|1 2", {"time": [1], "depth": [2]}),
        ("depth|m|1|2", {"depth": [1, 2]}),
        ("time,depth||s,m||1,2", {"time": [1], "depth": [2]}),
        ("Dive,north||t,h|1,2", {"t": [1], "h": [2]}),
        ("Operator:,Ada|x,y|1,2", {"x": [1], "y": [2]}),
        ("Scans,4|Operator,Ada|x,y|1,2|3,4", {"x": [1, 3], "y": [2, 4]}),
        ("Position,,Speed,|x,y,u,v|1,2,3,4", {"x": [1], "y": [2], "u": [3], "v": [4]}),
        ("name,x|A,|B,2", {"x": [nan, 2]}),
        ('x|1|""|3', {"x": [1, nan, 3]}),
        ("x,y|nan,inf|1,2", {"x": [nan, 1], "y": [inf, 2]}),
    ],
)
def test_headings_that_are_words(read, text, columns):
    np.testing.assert_equal(read(text), columns)
    np.testing.assert_equal(read(text, "yes"), columns)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0,1,2|3,4,5|6,7,8|9,10,11", np.arange(12).reshape(4, 3)),
        ("0,0,0|0.5,1.5,2.5", [[0, 0, 0], [0.5, 1.5, 2.5]]),
        ("2019,1.5|2020,2.5", [[2019, 1.5], [2020, 2.5]]),
        ("1920,2019|1800,2020", [[1920, 2019], [1800, 2020]]),
        ("10%,50%|20%,40%", [[0.1, 0.5], [0.2, 0.4]]),
        ("2019,2020|2020,2021", [[2019, 2020], [2020, 2021]]),
        ("2000,2000|1999.5,2000.5", [[2000, 2000], [1999.5, 2000.5]]),
        ("0,90|0.1,85.5|0.2,81.5|0.3,78.5", [[0, 90], [0.1, 85.5], [0.2, 81.5], [0.3, 78.5]]),
        ("0,1,2|0,2,3|0,3,4|1,3,4", [[0, 1, 2], [0, 2, 3], [0, 3, 4], [1, 3, 4]]),
        ("2024-01-02,1,2|2024-01-03,3,4", [[1, 2], [3, 4]]),
        ("2024-01-02,,|2024-01-03,3,4", [[nan, nan], [3, 4]]),
        ("5.1,3.5,setosa|4.9,3.0,setosa", [[5.1, 3.5], [4.9, 3]]),
        ("n/a,n/a|1,2", [[nan, nan], [1, 2]]),
        ("true,false|false,false", [[1, 0], [0, 0]]),
        ("nan|1|nan", [[nan], [1], [nan]]),
        ("Two runs,|1,2|3,4", [[1, 2], [3, 4]]),
    ],
)
def test_a_first_row_like_the_others_is_data(read, text, rows):
    for header in ("auto", "no"):
        np.testing.assert_equal(tables.as_array(read(text, header)), rows)


@pytest.mark.parametrize(
    ("text", "line", "names"),
    [
        ("country,2019,2020|Chad,15,25|Peru,35,45", 1, "_2019 _2020"),
        ("dose;0,5;1,5|A;3,5;4,5", 1, "_0_5 _1_5"),
        ("2019,2020|15,25|35,45", 1, "_2019 _2020"),
        ("2019|1.5|2.5", 1, "_2019"),
        ("2020,2019,2021|15,25,5", 1, "_2020 _2019 _2021"),
        ("2019,2019,2020,2020|1,2,3,4", 1, "_2019 _2019_2 _2020 _2020_2"),
        ("2019,2020,2021|1950,2010,2100|1980,1890,2030", 1, "_2019 _2020 _2021"),
        ("Q1,2019,2020|Q2,1,2|Q3,3,4", 1, "_2019 _2020"),
        ("10%,50%|1,2|3,4", 1, "_10 _50"),
        ("2010,2020|1950,2010", 1, "_2010 _2020"),
        ("0,2019,2020|1,15,25|2,35,45", 1, "_0 _2019 _2020"),
        ("2019.0,2020.0|1.5,2.5", 1, "_2019_0 _2020_0"),
        ("400.2,410.7,425.1|12,15,11|14,13,10|11,16,12", 1, "_400_2 _410_7 _425_1"),
        ("0,400,500,600|1,12,15,11|2,14,13,10|3,11,16,12", 1, "_0 _400 _500 _600"),
        ("0,1,2|0.5,0.25,0.75", 1, "_0 _1 _2"),
        (",0,1|0,7,8|1,9,3", 1, "column1 _0 _1"),
        ("400,500,600|12,15,11|14,13,10|11,16,12", 1, "_400 _500 _600"),
        ("true,false|3,4", 1, "true false"),
        ("inf|1|2", 1, "inf"),
        ("Na|1|2", 1, "Na"),
        ("name,true|A,1.5|B,2.5", 1, "true"),
        ("Output||country,2019,2020|Chad,1,2", 3, "_2019 _2020"),
    ],
)
def test_a_first_row_that_could_be_either_is_settled_by_header(read, text, line, names):
    with pytest.raises(kg.Error, match=r"'header' to yes or no .* --set NAME=@FILE") as caught:
        read(text)
    assert caught.value.line == line
    with_headings, without = read(text, "yes"), read(text, "no")
    assert list(with_headings) == names.split()
    assert len(tables.as_array(without)) == text.count("|") + 2 - line
    np.testing.assert_equal(tables.as_array(with_headings), tables.as_array(without)[1:])


@pytest.mark.parametrize("above", ["", "Output,,|,,|", "Source,WDI,||", ",GDP,|", "country,GDP,GDP|"])
def test_years_beside_a_word_or_under_a_title(read, above):
    with pytest.raises(kg.Error, match="'header'"):
        read(text := f"{above}id,2019,2020|7,1.5,2.5|8,3.5,4.5")
    assert read(text, "yes") == {"id": [7, 8], "_2019": [1.5, 3.5], "_2020": [2.5, 4.5]}


@pytest.mark.parametrize(
    ("text", "header", "line", "words"),
    [
        ("time,depth|moons,fathoms|1,2", "auto", 2, "the header could be this row or the one above"),
        ("x,y|error,error|1,2", "auto", 2, "the header could be this row or the one above"),
        ("Dive||time,depth|moons,fathoms|1,2", "auto", 4, "the header could be this row or the one above"),
        ("name,x,y|,-,-|A,1,2", "auto", 2, "units or missing values"),
        ("day,high,low|2024-01-01,M,M|2024-01-02,3,1", "auto", 2, "'M' in column 2 is not a number"),
        ("x,y|1,|bad,worse|3,4|5,6", "auto", 3, "'bad' in column 1 is not a number"),
        ("x,y|1,2", "no", 1, "'x' in column 1 is not a number"),
    ],
)
def test_a_row_of_text_is_not_dropped(read, text, header, line, words):
    with pytest.raises(kg.Error, match=words) as caught:
        read(text, header)
    assert caught.value.line == line


def test_the_node_has_the_setting(tmp_path):
    (path := tmp_path / "t.csv").write_text("1,2\n3,4\n")
    assert run({"type": "file.read_csv"}, {"path": path, "header": "yes"})["array"].tolist() == [[3, 4]]
