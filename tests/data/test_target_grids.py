"""Grids of colour numbers, as editors, spreadsheets, NumPy, pandas and R save them."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from islands.errors import InputError
from islands.problems.pattern.target import TargetSettings, read_target

GRID = np.array([[0, 0, 0, 0, 0], [0, 1, 1, 2, 0], [0, 3, 0, 2, 0], [0, 0, 0, 0, 9]])
FRAME = pd.DataFrame(GRID)
WIDE_FRAME = pd.DataFrame(np.tile(GRID, (3, 3)))


def read_grid(content, name="target.csv", **settings):
    data = content if isinstance(content, bytes) else content.encode()
    return read_target(data, TargetSettings(target=name, **settings))


def read_sites(content, **settings):
    return read_grid(content, **settings).picture.sites.tolist()


def format_with_numpy(**options):
    stream = io.StringIO()
    np.savetxt(stream, GRID, **options)
    return stream.getvalue()


PLAIN = FRAME.to_csv(header=False, index=False)
CHARACTERS = ".....\n.112.\n.3.2.\n....9\n"
UNLABELLED = {
    "characters": CHARACTERS,
    "bom-crlf": "\ufeff" + CHARACTERS.replace("\n", "\r\n") + "\r\n",
    "cr": CHARACTERS.replace("\n", "\r"),
    "utf-16": CHARACTERS.encode("utf-16"),
    "cp1252-comment": ("# für Jörg, 5 x 4\n#\n" + CHARACTERS).encode("cp1252"),
    "indented": "  " + CHARACTERS.replace("\n", " \n  "),
    "spaced": "\n".join(map(" ".join, CHARACTERS.split())),
    "characters-in-one-column": CHARACTERS.replace("\n", ",,\n"),
    "csv": PLAIN,
    "csv-with-spaces": PLAIN.replace(",", ", "),
    "csv-with-blanks": PLAIN.replace("0", ""),
    "tsv-with-blanks": PLAIN.replace("0", "").replace(",", "\t"),
    "separator-line": "sep=;\n" + PLAIN.replace(",", ";"),
    "quoted": FRAME.to_csv(header=False, index=False, quoting=1),
    "floats-with-gaps": FRAME.where(FRAME > 0).to_csv(header=False, index=False),
    "missing-as-na": FRAME.where(FRAME > 0).to_csv(header=False, index=False, na_rep="NA"),
    "decimal-comma": (FRAME * 1.0).to_csv(header=False, index=False, sep=";", decimal=","),
    "savetxt": format_with_numpy(),
    "savetxt-csv": format_with_numpy(delimiter=",", fmt="%.1f", header="a mask, 5 wide"),
    "savetxt-aligned": format_with_numpy(fmt="%3d"),
}
LABELLED_OR_PADDED = {
    "trailing-delimiter": PLAIN.replace("\n", ",\n"),
    "blank-rows": ",,,,\n" + PLAIN + ",,,,\n,,,,\n",
    "pandas": FRAME.to_csv(),
    "pandas-tsv": FRAME.to_csv(sep="\t"),
    "pandas-floats": FRAME.where(FRAME > 0).to_csv(),
    "pandas-named-index": FRAME.to_csv(index_label="row"),
    "pandas-printed": FRAME.to_string(),
    "pandas-cropped": pd.DataFrame(GRID, range(3, 7), range(2, 7)).to_csv(),
    "pandas-filtered": pd.DataFrame(GRID, [0, 2, 4, 8], list("abcde")).to_csv(),
    "descending-index": pd.DataFrame(GRID, range(3, -1, -1)).to_csv(),
    "letters": pd.DataFrame(GRID, columns=list("ABCDE")).to_csv(index=False),
    "row-names": pd.DataFrame(GRID, list("wxyz")).to_csv(header=False),
    "r-csv": pd.DataFrame(GRID, list("1234"), [f"V{n}" for n in range(1, 6)]).to_csv(quoting=2),
    "r-table": pd.DataFrame(GRID, list("1234"), [f"V{n}" for n in range(1, 6)]).to_csv(
        quoting=2, sep=" ", index_label=False
    ),
}


@pytest.mark.parametrize("form", UNLABELLED)
def test_unlabelled_grid_is_read_exactly(form):
    picture, notes = read_grid(UNLABELLED[form])
    assert (picture.sites.tolist(), notes) == (GRID.tolist(), [])


@pytest.mark.parametrize("form", LABELLED_OR_PADDED)
def test_labels_and_padding_are_skipped_and_reported(form):
    picture, notes = read_grid(LABELLED_OR_PADDED[form])
    assert picture.sites.tolist() == GRID.tolist()
    assert notes[0].startswith("Skipped")


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
def test_labels_above_9_need_no_setting(header, index):
    assert read_sites(WIDE_FRAME.to_csv(header=header, index=index)) == WIDE_FRAME.values.tolist()


@pytest.mark.parametrize(("key", "other_key"), [("header", "index"), ("index", "header")])
def test_ambiguous_labels_require_a_setting(key, other_key):
    text = FRAME.to_csv(**{other_key: False})
    with pytest.raises(InputError, match=f"Set problem.{key} = true"):
        read_grid(text)
    assert read_sites(text, **{key: True}) == GRID.tolist()
    assert read_sites(text, **{key: False}) == np.loadtxt(text.split(), delimiter=",").tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2,3\n1,2,3\n1,2,3", [[1, 2, 3]] * 3),
        ("1,1\n2,2\n3,3", [[1, 1], [2, 2], [3, 3]]),
        ("0123\n1...\n2...", [[0, 1, 2, 3], [1, 0, 0, 0], [2, 0, 0, 0]]),
        (",1,2\n3,0,1", [[0, 1, 2], [3, 0, 1]]),
        (",,\n,1,\n,,", [[0, 0, 0], [0, 1, 0], [0, 0, 0]]),
        ("True,False\nFALSE,TRUE", [[1, 0], [0, 1]]),
    ],
)
def test_sites_that_resemble_labels_or_padding_are_kept(text, expected):
    assert read_sites(text) == expected


@given(
    arrays(np.uint8, st.tuples(st.integers(3, 13), st.integers(3, 13)), elements=st.integers(0, 9)),
    st.booleans(),
    st.booleans(),
    st.sampled_from(",;\t"),
)
def test_pandas_output_is_read_exactly_or_rejected_as_ambiguous(sites, header, index, separator):
    sites[1, 1] = 1
    text = pd.DataFrame(sites).to_csv(header=header, index=index, sep=separator)
    assert read_sites(text, header=header, index=index) == sites.tolist()
    try:
        result = read_sites(text)
    except InputError as error:
        assert "may hold labels or sites" in str(error)
    else:
        assert result == sites.tolist()


def test_workbook_is_read_with_and_without_labels():
    stream = io.BytesIO()
    FRAME.to_excel(stream)
    assert read_sites(stream.getvalue(), name="target.xlsx") == GRID.tolist()
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for row, column in np.argwhere(GRID):
        workbook.active.cell(row + 1, column + 1, GRID[row, column])
    workbook.save(stream)
    assert read_sites(stream.getvalue(), name="target.xlsx") == GRID.tolist()


def test_text_encoding_overrides_detection():
    data = ("# ящерица\n" + CHARACTERS).encode("cp1251")
    assert read_sites(data, text_encoding="cp1251") == GRID.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no picture"),
        ("...\n...", "every site is empty"),
        ("0,10,0\n10,0,0", "line 1: '10' is not a site"),
        ("0 0 0\n0 255 0", "line 2: '255' is not a site"),
        ("0,0.5\n1,0.5", "line 1: '0.5' is not a site"),
        ("0,0\n1,-1", "line 2: '-1' is not a site"),
        (" 11\n11 \n 11", "line 2: this row is indented differently"),
        ("##.\n.##", "line 1: '#' is not a site"),
        ("#,,#\n,#,", "line 1: '#' is not a site"),
        ("1,0\n#DIV/0!,1", "line 2: '#DIV/0!' is not a site"),
        (",0,,2\n0,1,1,1\n1,0,1,0\n2,1,0,0", "first column counts from 0 to 2"),
        ("x,x,x\n1,1,1", "line 1: 'x' is not a site"),
        ("My flag\n" + CHARACTERS, "line 1: 'M' is not a site"),
        ("My flag,,,,\n" + PLAIN, "line 1: 'My flag' is not a site"),
        ("111\n11", "line 2: this row has 2 sites, but the first has 3"),
        ("1,1\n1,1,1\n1,1,1", "line 2: this row has 3 sites, but the first has 2"),
        ("PK\x03\x04 truncated", "not an .xlsx workbook"),
        ("1" * 1025, "limit of 1024"),
        ("1\n" * 1025, "limit of 1024"),
        ("1\n" * 100_000, "limit of 1024"),
        ("1," * 100_000, "limit of 1024"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_grid_is_rejected_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_grid(text)
