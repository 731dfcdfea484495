import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from islands.data.cells import parse_number
from islands.data.options import ReadOptions
from islands.data.reader import convert_frame, read_table
from islands.errors import InputError

CLEAN = "mass,kind,y\n1.5,cat,-2\n2.25,dog,1200.5\n,cat,0.125\n4,NA,7\n"
FILE_VARIANTS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "spaces after commas": CLEAN.replace(",", ", ").encode(),
    "title": f"Weights, 2024\n\n{CLEAN}".encode(),
    "padded title": f"Weights,,\n,,\n{CLEAN},,\n,,\n".encode(),
    "empty lines": CLEAN.replace("\n", "\n\n").encode(),
    "total": f"{CLEAN}Total,,1205.625\n".encode(),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "money": CLEAN.replace("-2", "($2.00)").replace("0.125", "12.5%").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "commented header": f"# {CLEAN}".encode(),
}


@pytest.mark.parametrize("form", FILE_VARIANTS)
def test_file_variants_give_the_same_table(form):
    table = read_table(FILE_VARIANTS[form], "t.csv")
    assert [column.name for column in table.columns] == ["mass", "kind", "y"]
    np.testing.assert_array_equal(table.get_column("mass").numbers, [1.5, 2.25, np.nan, 4])
    np.testing.assert_array_equal(table.get_column("Y").numbers, [-2, 1200.5, 0.125, 7])
    assert table.get_column("kind").match_label("cat").tolist() == [True, False, True, False]
    assert table.get_column("kind").is_missing.tolist() == [False, False, False, True]


def test_space_aligned_numbers_are_read_without_a_header():
    table = read_table(b"  1.0   2e3\n 10.5  -4\n  3     5\n", "t.dat")
    assert table.get_column("column2").numbers.tolist() == [2000, -4, 5]
    assert "no header" in table.notes[0]


def test_unicode_forms_are_normalized():
    table = read_table("x,cafe\u0301\n1,\u00e9\n2,e\u0301\n3,e\n".encode(), "t.csv")
    assert table.get_column("caf\u00e9").match_label("\u00e9").tolist() == [True, True, False]


def test_npy_infinity_is_read_as_missing():
    file = io.BytesIO()
    np.save(file, np.rec.fromarrays([[1, 2], [0.5, np.inf]], names=["a", "b"]))
    np.testing.assert_array_equal(
        read_table(file.getvalue(), "t").get_column("b").numbers, [0.5, np.nan]
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,a\n1,2\n", "2 columns named 'a'"),
        (b"a,b\n1,2\n3,4\n5,6,7\n8,9\n", "row 3 .* more cells"),
        (b"a;b\n1,234;2\n5,678;3\n", "fraction or thousands"),
        (b"PK\x03\x04" + bytes(range(256)) * 4, "Save it as CSV"),
        (b"a,b\n1,one\n2,t\0wo\n" + b"3,three\n" * 200, "NULL byte"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), r"\.xls .* Save it as \.xlsx"),
        (gzip.compress(CLEAN.encode())[:30], "damaged gzip"),
        (b"a;b\n" + b"1;2\n" * 3000 + b"1,234;5\n", "fraction or thousands"),
        (b"\x93NUMPY\x01", "not a table of numbers"),
    ],
)
def test_invalid_file_error_names_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        read_table(data, "t.csv")


@pytest.mark.parametrize("name", ["strenght (MPa)", "strength"])
def test_unknown_column_error_suggests_a_name(name):
    with pytest.raises(InputError, match=r"Did you mean 'Strength \(MPa\)'"):
        read_table(b"age,Strength (MPa)\n1,2\n", "t.csv").get_column(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5D+03", 1500),
        ("-2.5d-1", -0.25),
        ("0.1234-100", 0.1234e-100),
        ("1.0Q+02", 100),
        ("1,234,567.5", 1234567.5),
        ("-$3.50", -3.5),
        ("(4.5)", -4.5),
        ("4.5-", -4.5),
        ("−7e−2", -0.07),
        ("\uff11\uff0e\uff15", 1.5),
        *((text, np.nan) for text in ("3d6", "2019-200", "10²", "1,23", "(4.5", "1e999", "2-")),
    ],
)
def test_parse_number_accepts_printed_formats(text, expected):
    np.testing.assert_equal(parse_number(text, "."), expected)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.floats(-1e30, 1e30, width=64)] * 3), min_size=1, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", "."), (" ", ",")]),
    st.sampled_from(["{!r}", "{:.17e}", "{:.340f}"]),
)
def test_floats_round_trip_exactly(rows, marks, number_format):
    (delimiter, decimal), file = marks, io.StringIO()
    cells = [[number_format.format(value).replace(".", decimal) for value in row] for row in rows]
    csv.writer(file, delimiter=delimiter).writerows([["a", "b", "y"], *cells])
    table = read_table(file.getvalue().encode(), "t.csv", ReadOptions(decimal=decimal))
    assert list(zip(*(column.numbers.tolist() for column in table.columns), strict=True)) == rows


def test_decimal_comma_is_detected_after_many_integers():
    table = read_table(b"a;b\n" + b"1;2\n" * 3000 + b"1,234;5,5\n", "t.csv")
    assert table.get_column("a").numbers[-1] == 1.234


def read_column(cells, **options):
    text = pd.DataFrame({"x": range(len(cells)), "c": cells}).to_csv(index=False)
    return read_table(text.encode(), "t.csv", ReadOptions(**options)).get_column("c")


@pytest.mark.parametrize(
    ("cells", "is_numeric", "missing_count"),
    [
        (["+", "-"] * 3, False, 0),
        (["+", "-", "++", "+/-", "NA", "−"], False, 1),
        (["-", "0", "+"] * 2, False, 0),
        (["wt", "null"] * 3, False, 0),
        (["cat", "dog", "-", "?"] * 2, False, 4),
        (["1.5", "-", "2", "-", "3"], True, 2),
        (["1.5", "2", "3", "4", "5", "n.d.", "n.d.", "n.d."], True, 3),
        (["0"] * 9 + ["dead"], False, 0),
    ],
)
def test_marker_is_missing_unless_it_is_a_category(cells, is_numeric, missing_count):
    column = read_column(cells)
    assert (column.is_numeric, column.is_missing.sum()) == (is_numeric, missing_count)


TIMES = [
    datetime.datetime(2024, 1, 2),
    datetime.datetime(2024, 2, 29),
    datetime.datetime(2023, 5, 4),
]


def count_days(times):
    return [(time - datetime.datetime(1970, 1, 1)).total_seconds() / 86400 for time in times]


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y"],
)
@pytest.mark.parametrize("time_format", ["", " %H:%M", " %H:%M:%S"])
def test_dates_are_converted_to_days(date_format, time_format):
    times = [time + datetime.timedelta(hours=13.5 * bool(time_format)) for time in TIMES]
    column = read_column([time.strftime(date_format + time_format) for time in times] + ["NA"])
    np.testing.assert_allclose(column.get_quantities(), [*count_days(times), np.nan], rtol=1e-14)


def test_time_zones_and_compact_dates_and_frames_give_days():
    column = read_column(["2024-01-02T01:00:00+01:00", "2024-02-29T00:00:00Z", "2023-05-04"])
    assert column.days.tolist() == count_days(TIMES)
    frame = convert_frame({"time": TIMES, "start date": [20240102, 20240229, 20230504]})
    assert [column.days.tolist() for column in frame.columns] == [count_days(TIMES)] * 2


def test_ambiguous_dates_need_date_order():
    cells = ["01/02/2024", "03/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"01/02/2024.*problem\.date_order"):
        read_column(cells).get_quantities()
    assert np.diff(read_column(cells, date_order="dmy").get_quantities()).tolist() == [2, 27]
    assert np.diff(read_column(cells, date_order="mdy").get_quantities()).tolist() == [60, -59]


def save_workbook(merged=None, **sheets):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    workbook.save(file)
    return file.getvalue()


def test_workbook_is_read_like_text():
    rows = [
        ["Trial of 2024"],
        [],
        [None, "site", "day", "ok", "y"],
        [None, "north, high", TIMES[0], True, 1.234],
        [None, None, TIMES[1], False, 1.2e-22],
        [None, "south", TIMES[2], True, "#DIV/0!"],
        [None, "Total", None, None, 1.234],
    ]
    table = read_table(save_workbook(merged="B4:B5", data=rows), "t.xlsx")
    assert [column.name for column in table.columns] == ["site", "day", "ok", "y"]
    assert table.get_column("site").match_label("north, high").tolist() == [True, True, False]
    assert table.get_column("day").days.tolist() == count_days(TIMES)
    assert table.get_column("ok").numbers.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(table.get_column("y").numbers, [1.234, 1.2e-22, np.nan])


def test_sheet_is_chosen_only_if_unambiguous():
    first, second = [["x", "y"], [1, 2], [3, 4]], [["x", "y"], [5, 6], [7, 8]]
    data = save_workbook(about=[["Measured in May"]], data=first)
    assert read_table(data, "t.xlsx", expected_names=["y"]).get_column("y").numbers.tolist() == [
        2,
        4,
    ]
    data = save_workbook(may=first, june=second)
    with pytest.raises(InputError, match=r"'may', 'june'.*problem\.sheet"):
        read_table(data, "t.xlsx", expected_names=["y"])
    assert read_table(data, "t.xlsx", ReadOptions(sheet="june")).columns[1].numbers[0] == 6


def test_uncalculated_formula_is_rejected():
    with pytest.raises(InputError, match=r"cell B2 .* no stored value"):
        read_table(save_workbook(data=[["x", "y"], [1, "=A2*2"]]), "t.xlsx")


def test_long_runs_of_spaces_and_empty_lines_are_read():
    """Backtracking in a pattern would make this test hang."""
    text = "a,y\n1,$" + " " * 20_000 + "x\n2,3\n" + "\n" * 60_000 + "4,5\n"
    assert read_table(text.encode(), "t.csv").get_column("a").numbers.tolist() == [1, 2, 4]
