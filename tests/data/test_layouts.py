"""One table of a, b and y, among the titles, comments and summaries that programs and users add."""

import io

import numpy as np
import pandas as pd
import pytest

from islands.data.options import ReadOptions
from islands.data.reader import read_table
from islands.data.table import find_filled_rows
from islands.errors import InputError

VALUES = np.random.default_rng(0).uniform(-2, 9, (12, 3)).round(2)
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "y"])


def format_rows(template, values=VALUES):
    return "".join(template.format(*row, i=index) + "\n" for index, row in enumerate(values, 1))


def save_with_numpy(**options):
    file = io.StringIO()
    np.savetxt(file, VALUES, **options)
    return file.getvalue()


def format_summary(label, statistic, values=VALUES):
    return ",".join([label, *(f"{value:.3f}" for value in statistic(values, axis=0))]) + "\n"


COMMAS, SPACES = format_rows("{},{},{}"), format_rows("{} {} {}")
NAMED = "sample,a,b,y\n" + format_rows("s{i},{},{},{}")
CSV = f"a,b,y\n{COMMAS}"
FIRST, SECOND = (format_rows("{},{},{}", half) for half in (VALUES[:6], VALUES[6:]))
MEAN, DEVIATION = format_summary("Mean", np.mean), format_summary("SD", np.std)

LAYOUTS = {
    "comment with a number": f"# dt = 0.01\n# a b y\n{SPACES}",
    "comments around the header": f"# made by solver\n# a b y\n# ----------\n#\n{SPACES}",
    "comments above a plain header": f"# run 12, seed 3, ok\n# three more words\n{CSV}",
    "comments without a space": f"#dt=0.01\n#a b y\n{SPACES}",
    "many comments": "# x = 1, 2; 3\n" * 3000 + CSV,
    "comment header with other separator": f"# a b y\n{COMMAS}",
    "comment header with commas": f"# a, b, y\n{SPACES}",
    "comment header with a label": f"# Columns: a b y\n{SPACES}",
    "plumed": f"#! FIELDS a b y\n#! SET normalisation true 1\n{SPACES}",
    "percent comments": f"% Model: heat 2\n% a b y\n{SPACES}",
    "fortran comments": f"! step 100\n a b y\n{SPACES}",
    "savetxt": save_with_numpy(header="a b y", footer="end of run"),
    "savetxt with commas": save_with_numpy(header="a,b,y", delimiter=","),
    "comments among rows": f"a,b,y\n{FIRST}# restart, at step 6, of 12, again\n#1,2,3\n{SECOND}",
    "comments after cells": "a b y\n" + SPACES.replace("\n", "  # first try\n", 1),
    "metadata": f"Instrument,XR-2\nDate,2024-01-05\nRate,100\n\n{CSV}",
    "padded metadata": f"Instrument,XR-2,\nRate,100,\n,,\n{CSV}",
    "long metadata": "".join(f"Key {i},{i}\n" for i in range(30)) + CSV,
    "row count": f"12\na b y\n{SPACES}",
    "shape": f"12 3\na b y\n{SPACES}",
    "title in a space-separated file": f"Results of the run of 3 May 2024\n\na b y\n{SPACES}",
    "title with commas": "Test, March, Lab B, 2024\n" + CSV.replace(",", ";").replace(".", ","),
    "title and sparse notes": f"Bench test,March,Lab B\na,b,y,note\n{FIRST[:-1]},redo\n{SECOND}",
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "code fence": f"```csv\n{CSV}```\n",
    "markdown": "| a | b | y |\n|---|---|---|\n" + format_rows("| {} | {} | {} |"),
    "underlined": "a     b     y\n----- ----- -----\n" + format_rows("{:5} {:5} {:5}"),
    "units": f"a,b,y\nkg,m/s,J\n{COMMAS}",
    "units with a 1": f"a,b,y\n(kg),1,(J)\n{COMMAS}",
    "group names": f"Inputs,,Output\n{CSV}",
    "r write.table": '"a" "b" "y"\n' + format_rows('"{i}" {} {} {}'),
    "r without quotes": "a\tb\ty\n" + format_rows("{i}\t{}\t{}\t{}"),
    "r with named rows": '"a","b","y"\n' + format_rows('"Car {i}",{},{},{}'),
    "r write.csv2": '"";"a";"b";"y"\n' + format_rows('"{i}";{};{};{}').replace(".", ","),
    "r matrix": "     a b y\n" + format_rows("[{i},] {} {} {}"),
    "r with a factor": '"a" "b" "y" "kind"\n' + format_rows('"{i}" {} {} {} "big cat"'),
    "pandas to_string": FRAME.to_string(),
    "pandas index": FRAME.to_csv(),
    "fortran d": "a b y\n" + format_rows("{:12.4E}{:12.4E}{:12.4E}").replace("E", "D"),
    "fortran without gaps": " a b y\n" + format_rows("{:11.4E}{:11.4E}{:11.4E}"),
    "fortran list-directed": " a, b, y\n"
    + format_rows("   {:.8f}     ,  {:.8f}     ,  {:.8f}    "),
    "decimal commas and spaces": f"a b y\n{SPACES}".replace(".", ","),
    "mixed decimal marks": "a;b;y\n"
    + "".join(f"{a};{str(b).replace('.', ',')};{y}\n" for a, b, y in VALUES),
    "truncated last line": f"a b y\n{SPACES}1.5 2",
    "elapsed time": f"a b y\n{SPACES}\nElapsed time 3.2 s on 4 ranks\n",
    "footnotes": f"{CSV}\nSource: Smith, Jones, Li and Wu, 2020, p. 4\n* estimated\n",
    "dos end of file": f"{CSV}\x1a",
    "concatenated": f"a,b,y\n{FIRST}a,b,y\n{SECOND}",
    "concatenated with units": f"a,b,y\nkg,m,J\n{FIRST}\na,b,y\nkg,m,J\n{SECOND}",
    "remark beyond the header": f"a,b,y\n{FIRST[:-1]},check this\n{SECOND}",
    "side calculation": f"a,b,y\n{FIRST[:-1]},,slope,3.1\n{SECOND}",
    "apostrophes": "a,b,y,site\n" + format_rows("{},{},{},5' end"),
    "mean and deviation": NAMED + MEAN + DEVIATION,
    "summary after a gap": f"{NAMED},,,\n{MEAN}CV (%),1,2,3\n",
    "summary on top": NAMED.replace("\n", f"\n{MEAN}", 1),
    "describe": NAMED + FRAME.describe().to_csv(header=False),
    "minimum and maximum": NAMED + format_summary("Min", np.min) + format_summary("Max", np.max),
    "german summary": NAMED + format_summary("Mittelwert", np.mean),
    "stale total": f"{NAMED}Total:,1,2,3\n",
    "subtotals": "group,a,b,y\n"
    + "".join(
        format_rows(group + ",{},{},{}", half) + format_summary(f"{group} Total", np.sum, half)
        for group, half in (("A", VALUES[:6]), ("B", VALUES[6:]))
    )
    + format_summary("Grand Total", np.sum),
    "group means": "group,a,b,y\n"
    + "".join(
        format_rows("x,{},{},{}", half)
        + format_summary("mean", np.mean, half)
        + format_summary("sd", np.std, half)
        for half in (VALUES[:6], VALUES[6:])
    ),
    "label in a numeric column": "id,a,b,y\n" + format_rows("{i},{},{},{}") + MEAN,
    "label to the right": "a,b,y,remark\n" + COMMAS + format_summary("", np.mean)[1:-1] + ",avg\n",
    "unlabelled sum": CSV + format_summary("", np.sum)[1:],
    "unlabelled mean and deviation": CSV + MEAN[5:] + DEVIATION[3:],
}


@pytest.mark.parametrize("expected_names", [["y"], []], ids=["with target", "without"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_same_table(layout, expected_names):
    table = read_table(LAYOUTS[layout].encode(), "t.csv", expected_names=expected_names)
    rows = find_filled_rows(table.columns)
    assert {"a", "b", "y"} <= {column.name for column in table.columns}
    actual = np.column_stack([table.get_column(name).numbers[rows] for name in "aby"])
    np.testing.assert_array_equal(actual, VALUES)


@pytest.mark.parametrize(
    ("text", "expected_names", "names"),
    [
        (f"Bench test,March,Lab B\n{CSV}", ["y"], ["a", "b", "y"]),
        (f"# a b y\n# kg m J\n{SPACES}", ["y"], ["a", "b", "y"]),
        (f"Run,Gain,Offset\n7,1.5,0.2\n\n{CSV}", ["y"], ["a", "b", "y"]),
        (f"400,410,y\n{COMMAS}", ["y"], ["400", "410", "y"]),
        (f"2019,2020,2021\n{COMMAS}", ["2021"], ["2019", "2020", "2021"]),
        (pd.DataFrame(VALUES).to_csv(), [], ["", "0", "1", "2"]),
        (f"t (s) m [kg] y\n{SPACES}", [], ["t (s)", "m [kg]", "y"]),
        (f"air speed   wing span   y\n{SPACES}", [], ["air speed", "wing span", "y"]),
        (f"% fat,b,y\n{COMMAS}", ["y"], ["% fat", "b", "y"]),
        (f"# of cells,b,y\n{COMMAS}", ["# of cells"], ["# of cells", "b", "y"]),
        (f"NA,null,y\n{COMMAS}", [], ["NA", "null", "y"]),
        ("#,b,y\n" + format_rows("#{i},{},{}"), [], ["#", "b", "y"]),
        ("x\n" + format_rows("{}").replace(".", ","), [], ["x"]),
    ],
)
def test_unusual_names_are_found(text, expected_names, names):
    table = read_table(text.encode(), "t.csv", expected_names=expected_names)
    assert [column.name for column in table.columns] == names
    assert len(table) == len(VALUES)
    assert not np.isnan(table.columns[-1].numbers).any()


@pytest.mark.parametrize(
    "text",
    [
        "1,5,false\n7,2,true\n-3,-8,true\n4,9,false\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n6.3,3.3,virginica\n",
        "no,no,no\nno,yes,yes\nyes,no,yes\nyes,yes,no\n",
        "true,true,false\ntrue,false,true\nfalse,true,true\nfalse,false,false\n",
        "2024-01-05,M,3\n2024-01-06,F,4\n2024-01-07,M,5\n2024-01-08,F,9\n",
        "1,n.d.,3\n4,5,6\n7,8,9\n1,2,4\n",
        "0,1,2\n1,1,3\n2,2,5\n3,1,5\n",
        "1.0D+00 2.0D+00 T\n2.0D+00 3.0D+00 F\n4.0D+00 1.0D+00 F\n5.0D+00 1.0D+00 T\n",
        "# output of the solver\n1 2 3\n4 5 6\n7 8 9\n1 2 4\n",
    ],
)
def test_first_row_of_a_table_without_header_is_data(text):
    table = read_table(text.encode(), "t.csv")
    assert [column.name for column in table.columns] == ["column1", "column2", "column3"]
    assert len(table) == 4
    assert "There is no header" in " ".join(table.notes)


@pytest.mark.parametrize(
    "labels",
    [
        ["min", "mean", "max"] * 4,
        ["good", "average", "poor", "average"] * 3,
        [*(f"state {index}" for index in range(10)), "SE", "SD"],
        [*(f"person {index}" for index in range(11)), "Max"],
        ["free", "total"] * 6,
    ],
    ids=lambda labels: labels[-1],
)
def test_category_named_like_a_statistic_is_data(labels):
    table = read_table(FRAME.assign(kind=labels).to_csv(index=False).encode(), "t.csv")
    np.testing.assert_array_equal(table.get_column("y").numbers, VALUES[:, 2])


def test_centre_point_of_a_design_is_data():
    text = "a,b,y\n10,1,12\n10,3,16\n20,1,22\n20,3,26\n15,2,19\n"
    assert len(read_table(text.encode(), "t.csv")) == 5


def test_summary_is_found_after_thousands_of_row_names():
    values = np.random.default_rng(1).normal(5, 1, (3000, 3)).round(3)
    text = "id,a,b,y\n" + format_rows("s{i},{},{},{}", values)
    table = read_table((text + format_summary("Mean", np.mean, values)).encode(), "t.csv")
    assert len(table) == 3000
    assert table.notes == ["Skipped 1 summary row: 'Mean'."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"0,1,2\n{COMMAS}", "line 1, 0, 1, 2, can be a header or data"),
        (f"{NAMED}Average,1.111,2.222,7.777\n", "labelled 'Average', but its numbers are not"),
        (f"a,b,y\n{FIRST}\nb,a,y\n{SECOND}", "header of a second table"),
        (f"a b y\n{SPACES}1 2\n{SPACES}", "row 13 .* too few cells"),
        (f"air speed b y\n{SPACES}", "4 names for 3 columns"),
        ("a\tb\ty\n" + format_rows("{i}\t{}\t{}\tcat"), "first or the last column"),
        (f"a,b,y\n{FIRST}1,200.5,3,4\n{SECOND}", "row 7 .* more cells"),
        (f"a,b,y\n{COMMAS.replace('.', ',')}", "more cells"),
        ("a,b,y,site\n" + format_rows('{},{},{},"'), "quote"),
    ],
)
def test_ambiguous_layout_is_rejected(text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(text.encode(), "t.csv", expected_names=["y"])


@pytest.mark.parametrize(("header_line", "name", "row_count"), [(0, "column1", 13), (1, "0", 12)])
def test_header_line_overrides_detection(header_line, name, row_count):
    table = read_table(f"0,1,2\n{COMMAS}".encode(), "t.csv", ReadOptions(header_line=header_line))
    assert (table.columns[0].name, len(table)) == (name, row_count)
