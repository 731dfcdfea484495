import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from islands.data.reader import convert_frame
from islands.data.split import RowGroups, find_novel_rows


def split_columns(columns, test=0.2, validation=0.2, classes=None):
    table = convert_frame(columns)
    groups = RowGroups(table.columns, np.arange(len(table)))
    groups.split_rows(test)
    return groups.add_validation(validation, classes)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(-3, 3), st.sampled_from("abc")), min_size=1, max_size=60),
    st.floats(0, 0.8),
    st.randoms(),
)
def test_sets_partition_the_inputs_in_any_row_and_column_order(rows, test_fraction, random):
    def collect_inputs(rows, names):
        columns = dict(zip(("x", "kind"), zip(*rows, strict=True), strict=True))
        split = split_columns({name: list(columns[name]) for name in names}, test_fraction, 0.1)
        assert sorted(np.concatenate(split)) == list(range(len(rows)))
        return [{rows[index] for index in part} for part in split]

    sets = collect_inputs(rows, ["x", "kind"])
    assert sum(map(len, sets)) == len(set(rows))
    assert {kind for _, kind in sets[0]} == {kind for _, kind in rows}
    assert collect_inputs(random.sample(rows, len(rows)), ["kind", "x"]) == sets


def test_fractions_count_groups_not_rows():
    split = split_columns({"x": np.repeat(np.arange(50), 3)}, 0.3, 0.1)
    assert list(map(len, split)) == [90, 15, 45]


def test_replicate_number_and_rounding_noise_do_not_divide_a_group():
    dose = np.repeat(np.arange(1, 21) / 10, 3)
    noisy = np.where(np.arange(60) % 3, dose, np.nextafter(dose, 9))
    split = split_columns({"dose": noisy, "Replicate": np.tile([1, 2, 3], 20)})
    assert [len(set(dose[rows])) for rows in split] == [12, 4, 4]


def test_first_rows_of_a_set_sample_many_groups():
    x = np.repeat(np.arange(50), 1000)
    assert len(set(x[split_columns({"x": x}).training[:300]])) == 30


def test_validation_is_stratified_and_the_test_set_is_not():
    x = np.arange(200)
    plain = split_columns({"x": x})
    classes = np.isin(x, np.concatenate(plain[:2])[:8]).astype(float)
    split = split_columns({"x": x}, classes=classes)
    assert split.test.tolist() == plain.test.tolist()
    assert [classes[rows].sum() for rows in split] == [6, 2, 0]


def test_novel_rows_differ_in_some_input():
    training = np.array([[1, 2], [0.3, 0.0]])
    inputs = np.array([[2, 1], [1, 2], [0.1 + 0.2, -0.0]])
    assert find_novel_rows(inputs, training).tolist() == [True, False, False]
