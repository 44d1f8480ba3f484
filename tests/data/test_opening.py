"""Every kind of source gives the same columns, values, notes, fit and fills."""

import multiprocessing
import sys
import warnings
from datetime import date, timedelta
from decimal import Decimal

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.data import memory
from covary.data.files import delimited
from covary.data.opening import open_rows, read_rows
from covary.data.rows import Patch
from covary.data.schema import Column, Schema

COUNT = 60


def dirty_table(seed, limits=False):
    """Two plain columns, and a random half of the awkward ones."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=COUNT)

    def cells(spell, hole=None):
        values = (50 + 10 * (shared + rng.normal(size=COUNT))).round(2).tolist()
        return [hole if rng.random() < 0.1 else spell(value) for value in values]

    def labels(*levels, hole=None):
        return cells(lambda value: levels[int(value) % len(levels)], hole)

    awkward = {
        "whole": cells(int),
        "typed": cells(str, "NA"),
        "padded": cells(" {} ".format, "n/a"),
        "weight": cells("{} kg".format),
        "price": cells(lambda value: f"${100 * value:,.2f}", "?"),
        "change": cells(lambda value: f"({50 - value:.2f})" if value < 50 else f"{value - 50:.2f}"),
        "id": rng.permutation(COUNT).tolist(),
        "step": list(range(COUNT)),
        "account": cells(lambda value: 10**18 + int(100 * value)),
        "zip": labels("01234", "00501", "90210"),
        "kind": labels("b", "a 10", "a 9", "None", hole="NA"),
        "band": labels(">50", "<=20", "20-50"),
        "status": labels("1. Never Married", "2. Married"),
        "ok": labels(True, False),
        "day": [date(2024, 1, 1) + timedelta(i) for i in range(COUNT)],
        "remark": [f"note {i}" for i in range(COUNT)],
    }
    chosen = {name: column for name, column in awkward.items() if rng.random() < 0.5}
    if limits:
        chosen["tce"] = cells(lambda value: "<45" if value < 45 else str(value))
    return pl.DataFrame({"x": cells(float), **chosen, "y": cells(float)})


def sources(frame, folder):
    frame.write_csv(folder / "t.csv")
    frame.write_parquet(folder / "t.parquet")
    arrow = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    pandas = arrow.to_pandas(types_mapper=nullable.get, date_as_object=False)
    return {
        "polars": frame,
        "lazy": frame.lazy(),
        "pandas": pandas,
        "arrow": arrow,
        "views": frame.to_arrow(compat_level=pl.CompatLevel.newest()),
        "dask": dd.from_pandas(pandas, npartitions=2),
        "csv": folder / "t.csv",
        "parquet": folder / "t.parquet",
    }


def collected(table):
    if isinstance(table, dd.DataFrame):
        return table.compute()
    return table.collect() if isinstance(table, pl.LazyFrame) else table


@pytest.mark.parametrize("seed", range(4))
def test_every_source_gives_the_same_fit_fills_and_notes(seed, tmp_path):
    frame = dirty_table(seed)
    expected = cv.fit(frame)
    fills = read_rows(expected.impute(frame), expected.schema).sample(COUNT).values
    assert not np.isnan(fills).any()
    for name, table in sources(frame, tmp_path).items():
        model = cv.fit(table)
        assert (model.names, model.notes) == (expected.names, expected.notes), name
        assert_allclose(model.gaussian.cov, expected.gaussian.cov, rtol=1e-6, err_msg=name)
        filled = read_rows(collected(expected.impute(table)), expected.schema)
        assert_allclose(filled.sample(COUNT).values, fills, err_msg=name)


def fill_with_ones(block, first_row):
    row, column = np.nonzero(np.isnan(block.values))
    added = {"number": first_row + np.arange(len(block.values))}
    whole = range(block.values.shape[1])
    return Patch(row, column, np.ones(len(row)), added=added, whole=whole)


@pytest.mark.parametrize("seed", range(4, 8))
def test_every_source_gives_the_same_levels_and_bounds(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 2000)
    frame = dirty_table(seed, limits=True)
    expected = open_rows(frame, categories=True)
    values, _, bounds = expected.sample(COUNT)
    for name, table in sources(frame, tmp_path).items():
        rows = open_rows(table, categories=True)
        assert rows.schema == expected.schema, name
        block = rows.sample(COUNT)
        assert_array_equal([block.values, *block.bounds], [values, *bounds], name)
        filled = collected(read_rows(table, rows.schema).map(fill_with_ones))
        assert nw.from_native(filled)["number"].to_list() == list(range(COUNT)), name
        again = read_rows(filled, rows.schema).sample(COUNT)
        assert_array_equal(again.values, np.nan_to_num(values, nan=1), name)


def test_what_each_column_is_taken_for():
    frame = pl.DataFrame(
        {k: v for seed in range(8) for k, v in dirty_table(seed, True).to_dict().items()}
    )
    schema = (rows := open_rows(frame, categories=True)).schema
    assert {c.name: (c.levels, c.ordered) for c in schema.columns if c.is_category} == {
        "zip": (("00501", "01234", "90210"), False),
        "kind": (("None", "a 9", "a 10", "b"), False),
        "band": (("<=20", "20-50", ">50"), True),
        "status": (("1. Never Married", "2. Married"), False),
        "ok": ((False, True), False),
    }
    assert set(frame.columns) - set(schema.names) == {"id", "account", "day", "remark"}
    assert "Skipped as dates or times: 'day'." in schema.notes
    high = rows.sample(COUNT).bounds[1][:, schema.names.index("tce")]
    assert_array_equal(high, np.where(frame["tce"].fill_null("") == "<45", 45, np.inf))


LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_new_level_is_unobserved_and_stays(library):
    schema = Schema((Column("kind", ("a", "b")), Column("x")))
    with pytest.warns(cv.CovaryWarning, match="'kind' has 'c'"):
        rows = read_rows(library({"kind": ["c", None, "a"], "x": [1.0, 2.0, 3.0]}), schema)
    assert_array_equal(rows.sample(3).values[:, 0], [np.nan, np.nan, 0])
    assert nw.from_native(rows.map(fill_with_ones))["kind"].to_list() == ["c", "b", "a"]


TYPED = {
    "categorical": (pd.Series(["a", None], dtype="category"), ("a", "b")),
    "ordered": (pd.Series(pd.Categorical(["lo", None], ["lo", "hi"], ordered=True)), ("lo", "hi")),
    "boolean": (pd.Series([False, None], dtype="boolean"), (False, True)),
    "codes": (pd.Series([7, None], dtype="Int8"), (7, 9)),
    "float codes": (pd.Series([7, None], dtype="float32"), (7, 9)),
    "integers": (pd.Series([2**60 + 1, None], dtype="Int64"), None),
    "small integers": (pd.Series([5, None], dtype="UInt8"), None),
    "decimals": (
        pd.Series([Decimal("2.50"), None], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
        None,
    ),
}


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(("cells", "levels"), TYPED.values(), ids=TYPED)
def test_fills_are_in_the_columns_own_type(convert, cells, levels):
    table = convert(pd.DataFrame({"c": cells}))
    filled = read_rows(table, Schema((Column("c", levels),))).map(fill_with_ones)
    before, after = (nw.from_native(frame)["c"] for frame in (table, filled))
    assert after.to_list() == [before.to_list()[0], levels[1] if levels else 1]
    assert after.dtype == before.dtype
    assert before.null_count() == 1


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("hole", [None, np.nan])
@pytest.mark.parametrize("levels", [("a", "b"), (False, True)])
def test_a_category_with_no_cell_is_filled(library, hole, levels):
    rows = read_rows(library({"c": [hole, hole]}), Schema((Column("c", levels),)))
    assert nw.from_native(rows.map(fill_with_ones))["c"].to_list() == [levels[1]] * 2


def test_a_new_level_in_a_column_without_holes_changes_no_other_column(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40).tolist()
    model = cv.fit({"x": x, "arm": ["ab"[value > 0] for value in x]})
    new = pl.DataFrame({"x": [None, 0.25, -0.5, 1.5], "arm": ["a", "c", "c", "b"]})
    for name, table in sources(new, tmp_path).items():
        with pytest.warns(cv.CovaryWarning, match="'c'"):
            filled = nw.from_native(collected(model.impute(table, 0.9)))
        assert filled["arm"].to_list() == ["a", "c", "c", "b"], name
        for column in ("x", "x_low", "x_high"):
            assert filled[column].to_list()[1:] == [0.25, -0.5, 1.5], name


def test_an_enum_stays_one_and_a_whole_interval_is_integers(tmp_path):
    rng, kind = np.random.default_rng(0), pl.Enum(["low", "high", "unused"])
    counts = rng.poisson(30, 50).tolist()
    grades = pl.Series([None, *("low" if count < 30 else "high" for count in counts)], dtype=kind)
    frame = pl.DataFrame({"count": [20, *counts[:-1], None], "grade": grades})
    assert cv.fit(frame).impute(frame).schema == frame.schema
    for name, table in sources(frame, tmp_path).items():
        filled = nw.from_native(collected(cv.fit(table).impute(table, 0.9)))
        assert filled["grade"][0] == "low", name
        if name in ("polars", "pandas", "arrow"):
            assert filled["grade_low"].dtype == filled["grade"].dtype, name
        assert {filled[c].dtype for c in ("count", "count_low", "count_high")} == {nw.Int64()}, name


@pytest.mark.parametrize(
    ("cells", "takes_part"),
    [
        (["x"], False),
        (["yes"] * 9, False),
        (["lost", "found"], False),
        (["The nest was never seen with two eggs."] * 8 + ["No blood."] * 4, False),
        (["US"] * 25, True),
        (["male", "female"] * 4, True),
        (["-", "+", "0", "++"] * 7, True),
    ],
)
def test_the_blanks_between_ticks_or_remarks_are_no_holes(cells, takes_part):
    table = {"x": np.arange(30.0) ** 2, "note": cells + [None] * (30 - len(cells))}
    assert ("note" in open_rows(table, categories=True).names) == takes_part


@pytest.mark.parametrize("library", [pl, pd])
def test_a_long_category_is_read_and_filled_a_block_at_a_time(library, monkeypatch):
    monkeypatch.setattr(memory, "_BATCH", 150_000)
    cells = ["a", None, "new", "b"] * 100_000
    schema = Schema((Column("arm", ("a", "b")),))
    with pytest.warns(cv.CovaryWarning, match="'new'"):
        filled = read_rows(library.DataFrame({"arm": cells}), schema).map(fill_with_ones)
    assert filled["arm"].to_list() == ["a", "b", "new", "b"] * 100_000


@pytest.mark.parametrize("library", LIBRARIES)
def test_long_numbers_as_text_are_read_a_block_at_a_time_with_their_limits(library):
    cells = ["3 kg"] * 199_998 + [None, "<2 kg"]
    rows = read_rows(library({"w": cells}), Schema((Column("w", unit="kg"),), bounds=True))
    assert rows.sample(len(cells)).bounds[1][-2:, 0].tolist() == [np.inf, 2]
    assert nw.from_native(rows.map(fill_with_ones))["w"].to_list() == [*cells[:-2], *["1 kg"] * 2]
    with pytest.raises(cv.CovaryError, match=r"row 200000: column 'w'.*'about 3'"):
        read_rows(library({"w": [*cells, "about 3"]}), rows.schema)


def test_filling_a_small_pandas_frame_shares_no_writes_with_it():
    frame = pd.DataFrame({"x": [1, 2, np.nan, 4.5], "y": [2, 4.2, 6, 9]}, index=[7, 7, 3, 1])
    before, filled = frame.copy(), cv.fit(frame).impute(frame)
    filled.iloc[:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_an_id_of_a_few_groups_takes_part_and_one_of_many_does_not():
    rows = np.arange(200)
    table = {"x": np.sqrt(rows), "StoreID": rows % 5, "customer_id": rows % 40}
    assert open_rows(table, categories=True).names == ("x", "StoreID")
    assert open_rows(table).names == ("x",)


@pytest.mark.parametrize("kind", ["string", "str", object])
@pytest.mark.parametrize("levels", [("a", "b"), ("a", "c", "b")])
def test_a_categorical_keeps_the_type_of_its_levels(kind, levels):
    own = pd.Index(["b", "a"], kind)
    frame = pd.DataFrame({"arm": pd.Categorical.from_codes([1, -1, 0], own)})
    filled = read_rows(frame, Schema((Column("arm", levels),))).map(fill_with_ones)["arm"]
    assert filled.tolist() == ["a", levels[1], "b"]
    assert filled.cat.categories.dtype == own.dtype


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize("levels", [["hi", "lo"], [7, 3]])
def test_an_arrow_dictionary_keeps_its_order_beside_an_extension_type(levels, in_pandas):
    codes = pa.array([1, None, 0, 1, 0], pa.uint32())
    grade = pa.DictionaryArray.from_arrays(codes, levels, ordered=True)
    table = pa.table({"key": pa.array([bytes(16)] * 5, pa.uuid()), "grade": grade})
    rows = open_rows(
        table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table, categories=True
    )
    assert rows.schema.columns == (Column("grade", tuple(levels), ordered=True),)
    filled = pa.table(rows.map(fill_with_ones))["grade"]
    assert (filled.type, filled.to_pylist()) == (grade.type, [levels[i] for i in (1, 1, 0, 1, 0)])


def test_pythons_decimals_stay_decimals():
    cells = [Decimal("0.10"), None, Decimal("12345678901234567.25")]
    filled = open_rows(pd.DataFrame({"price": cells})).map(fill_with_ones)["price"]
    assert list(map(repr, filled)) == list(map(repr, [cells[0], Decimal("1.00"), cells[2]]))


def test_kinds_force_a_column_of_a_frame_or_a_matrix():
    matrix = np.array([[30, 1.5], [10, 2.5], [np.nan, 3.5], [20, 4.5]])
    for table in matrix, pd.DataFrame(matrix):
        rows = open_rows(table, categories=True, kinds={0: "category"})
        assert rows.schema.columns[0].levels == (10, 20, 30)
        filled = read_rows(table, rows.schema).map(lambda *a: fill_with_ones(*a)._replace(added={}))
        assert_array_equal(np.asarray(filled)[:, 0], [30, 10, 20, 20])
    assert open_rows({"id": [1, 2, 3]}, kinds={"id": "number"}).names == ("id",)
    with pytest.raises(cv.CovaryError, match="Choose from 'number'"):
        open_rows(matrix, kinds={0: "text"})


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_sample_of_a_long_frame_is_that_of_its_matrix(library):
    matrix = np.arange(300_000).reshape(-1, 2) % 1000 + 2
    frame = library({"a": matrix[:, 0], "b": matrix[:, 1].astype(str).tolist()})
    assert_array_equal(open_rows(frame).sample(50).values, open_rows(matrix).sample(50).values)


@pytest.mark.parametrize(
    ("cells", "taken_for"),
    [
        (["4", "6", "8"] * 5 + ["rotary"], "category"),
        (["0", "1", "2", "3+"] * 4, "category"),
        (["1935-", "1940-"] * 8, "category"),
        ([*map(str, range(14)), "136A", "207b"], "skipped"),
        ([f"{1990 + i} Q{1 + i % 4}" for i in range(16)], "skipped"),
        (["4", "6", "8"] * 5 + ["about 6"], "refused"),
        (["4", "6", "8", "inf"] * 4, "refused"),
        ([*map(str, range(14)), "5kg", "7kg"], "refused"),
    ],
)
def test_labels_that_are_mostly_digits(cells, taken_for):
    try:
        columns = open_rows({"x": np.ones(16), "c": cells}, categories=True).schema.columns
        found = "skipped" if len(columns) == 1 else columns[1].is_category and "category"
    except cv.CovaryError:
        found = "refused"
    assert found == taken_for


def test_a_slip_of_typing_makes_no_level_but_a_genotype_does():
    table = {"sex": ["male"] * 10 + ["MALE", "male."], "gene": ["AaBb"] * 11 + ["aabb"]}
    rows = open_rows(table, categories=True)
    assert [column.levels for column in rows.schema.columns] == [("male",), ("AaBb", "aabb")]
    assert not np.isnan(rows.sample(12).values).any()
    assert ["as one" in note for note in rows.schema.notes] == [True, False]


def test_na_is_a_level_only_among_the_codes_of_places():
    rows = open_rows({"type": ["WM", "NA", "WW"] * 2}, categories=True)
    assert rows.schema.columns[0].levels == ("WM", "WW")
    rows = open_rows({"continent": ["EU", "NA", "AS"] * 2}, categories=True)
    assert rows.schema.columns[0].levels == ("AS", "EU", "NA")


def test_a_limit_is_refused_where_it_cannot_be_used():
    with pytest.raises(cv.CovaryError, match=r"row 1: column 'c' has limits, such as '<2'"):
        open_rows({"c": ["3", "<2", "5"]})


def test_another_unit_is_refused():
    schema = open_rows({"w": ["70 kg", "80 kg"]}).schema
    with pytest.raises(cv.CovaryError, match="is in 'lb', but was fitted in 'kg'"):
        read_rows({"w": ["150 lb"]}, schema)


def test_a_file_with_units_is_filled_and_scored_by_its_own_model(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,w\n1,70 kg\n2,72 kg\n3,\n4,76 kg\n5,78 kg\n")
    model = cv.fit(path)
    filled = model.impute(path).collect()["w"]
    assert float(filled[2].removesuffix(" kg")) == pytest.approx(74)
    assert model.outliers(path).collect()["w"].to_list() == [*filled[:2], None, *filled[3:]]


def fit_or_refusal(path):
    try:
        return cv.fit(path).n
    except cv.CovaryError as error:
        return str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_forked_child_does_not_hang(penguins_csv):
    cv.fit(penguins_csv)
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert "spawn" in pool.apply_async(fit_or_refusal, [penguins_csv]).get(20)


def test_a_category_that_the_table_lacks_is_all_holes(tmp_path):
    schema = Schema((Column("kind", ("a", "b")), Column("x"), Column("y")))
    frame = pl.DataFrame({"x": [None, 2.0], "y": [3.0, 4.0]})
    frame.write_csv(tmp_path / "t.csv")
    for table in frame, frame.to_numpy(), tmp_path / "t.csv":
        rows = read_rows(table, schema)
        assert_array_equal(rows.sample(2).values, [[np.nan, np.nan, 3], [np.nan, 2, 4]])
        filled = collected(rows.map(lambda *block: fill_with_ones(*block)._replace(added={})))
        assert_array_equal(np.asarray(filled), [[1, 3], [2, 4]])


def test_a_far_code_is_refused_in_a_file_and_warned_of_in_any_other_table(tmp_path):
    frame = pl.DataFrame({"x": [44.0, 41, -999, 47.5, -999, 40], "y": [99, 60, 99, 80, 70, 75]})
    finding = "(row 2|row 3|line 4): column 'x' has -999 more than once.* from 40 to 47.5"
    for name, table in sources(frame, tmp_path).items():
        expect = pytest.raises if name in ("csv", "parquet") else pytest.warns
        with expect(
            (cv.CovaryError if expect is pytest.raises else cv.CovaryWarning), match=finding
        ):
            cv.fit(table)
        assert cv.fit(table, kinds={"x": "number"}).names == ("x", "y"), name
    with pytest.warns(cv.CovaryWarning, match="row 2: column 0 has -99.9 more"):
        cv.fit(np.array([[1], [2], [-99.9], [-99.9]], np.float32))


def test_a_code_is_found_once_in_each_of_two_blocks():
    matrix = np.random.default_rng(0).integers(0, 100, (300_000, 2)).astype(float)
    open_rows(matrix, categories=True)  # in which 99 is no code
    matrix[[200_000, -1], 1] = 9999
    with pytest.warns(cv.CovaryWarning, match="row 200000: column 1 has 9999 .* from 0 to 98"):
        open_rows(matrix, categories=True)
    open_rows(matrix, categories=True, robust=True)
