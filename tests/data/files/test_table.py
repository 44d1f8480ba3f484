"""A table gives the same numbers however it was saved, or the refusal names the place."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from covary import CovaryError
from covary.cli.printing import flag
from covary.data.files import delimited, layout, spool
from covary.data.files.options import Reading
from covary.data.files.table import open_table
from covary.data.request import Request
from covary.data.streaming import open_stream
from covary.errors import options_spelled

CLEAN = """\
kind,length,mass,tilt
a,39.1,3750,-0.5
b,,3800,1.25
a,40.3,,-2.75
c,36.7,3450,
b,38.9,3625,0.125
"""
EXPECTED = np.genfromtxt(io.StringIO(CLEAN), delimiter=",", skip_header=1)[:, 1:]
HEADER, BODY = CLEAN.split("\n", 1)
SPACED = re.sub(r",(?=[,\n])", ",NA", CLEAN).replace(",", " ")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def rows(table, columns=None):
    with options_spelled(flag):
        return open_stream(table, Request(columns))


def matrix(table, columns=None):
    return rows(table, columns).read().values


@pytest.fixture
def save(tmp_path):
    def write(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with options_spelled(flag):
            return open_table(path, Reading(**options))

    return write


SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Survey, second draft\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024\nRows,5\n" + CLEAN,
    "group names": "Who,Size,,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "blank rows": HEADER + "\n\n" + BODY.replace("\nb", "\n  \n,,,\nb") + "\n,,,\n",
    "padding": CLEAN.replace(",", " , "),
    "padding before quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "line break in a cell": CLEAN.replace("\nc,", '\n"c,\n\nd",'),
    "stray quote": CLEAN.replace("\nc,", '\n5" nail,'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spellings of missing": CLEAN.replace("b,,", "b,NA,").replace(",,", ", n/a ,"),
    "minus sign": CLEAN.replace("-", "−"),
    "units": re.sub(r"(?<=,)3\d\d\d", r"\g<0> g", CLEAN),
    "currency": re.sub(r"(?<=,)3\d\d\d", r"$\g<0>", CLEAN),
    "thousands with cents": re.sub(r"(?<=,)3(\d\d\d)", r'"3,\1.00"', CLEAN),
    "thousands with spaces": re.sub(r"(?<=;)3(\d\d\d)", "3\u00a0\\1", EUROPEAN),
    "one column with decimal commas": re.sub(r"(3\d|40),", r"\1.", EUROPEAN),
    "windows-1252": CLEAN.replace("c,", "é,").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "comments": CLEAN.replace("\nc,", "\n# checked to here\nc,"),
    "brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "spaces": SPACED.replace(" ", "   ").replace("\n", " \n "),
    "R": '"length" "mass" "tilt"\n'
    + re.sub(r"(?m)^\w (\S+)", r'"r\1" \1', SPACED.split("\n", 1)[1]),
    "NumPy": "# made by me\n# " + re.sub(r"(?m)^\w+ ", "", SPACED),
    "NumPy with commas": "# " + re.sub(r"(?m)^\w+,", "", CLEAN),
    "a name twice": re.sub(r"(?m)^\w+,", r"\g<0>\g<0>", CLEAN),
    "JSON Lines": pl.read_csv(CLEAN.encode()).write_ndjson(),
    "Python's JSON": pl.read_csv(CLEAN.encode()).write_ndjson().replace("null", "NaN") + "\n\n",
    "Arrow": pl.read_csv(CLEAN.encode()).write_ipc(None).getvalue(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_variants_read_as_the_clean_file(save, content):
    found = rows(save(content))
    assert found.names == ("length", "mass", "tilt")
    np.testing.assert_array_equal(found.read().values, EXPECTED)


SETTLED = {
    "1,234": (re.sub(r"(?<=,)3(\d\d\d)", r'"3,\1"', CLEAN), "line 2.*'3,750'", {"decimal": "."}),
    "1.234": (re.sub(r"(?<=;)3(\d\d\d)", r"3.\1", EUROPEAN), "line 2.*'3.750'", {"decimal": ","}),
    "units row": (f"{HEADER}\n,mm,g,deg\n{BODY}", "line 2.*'mm'", {"skip_line": [2]}),
    "total": (CLEAN + "Total,155,14625,\n", "line 7.*total", {"skip_line": [7]}),
    "unlabelled total": (CLEAN + "x,155,14625,\n", None, {"skip_line": [7]}),
    "subtotal": (CLEAN.replace("\nc,", "\nSubtotal,79.4,7550,\nc,"), "line 5", {"skip_line": [5]}),
    "total on top": (f"{HEADER}\nAll,155,14625,-1.875\n{BODY}", None, {"skip_line": [2]}),
    "long title": ("A title,with,3,commas\n" + CLEAN, "line 2", {"header_line": 2}),
    "footnote": (CLEAN + "Source: a survey\n", "line 7.*has 1", {"skip_line": [7]}),
    "error": (CLEAN.replace("b,,", "b,#DIV/0!,"), "line 3.*'length'", {"missing": ["#DIV/0!"]}),
    "infinity": (CLEAN.replace("b,,", "b,inf,"), "line 3.*'inf'", {"missing": ["inf"]}),
    "code": (CLEAN.replace("b,,", "b,-999.0,"), None, {"missing": ["-999"]}),
    "cyrillic": (
        CLEAN.replace("a,", "Привет мир,").encode("cp1251"),
        "UTF",
        {"encoding": "cp1251"},
    ),
    "mean and sd": (
        CLEAN + "Mean,38.8,3656,-0.5\nSD,1.5,155,1.7\n",
        "line 7",
        {"skip_line": [7, 8]},
    ),
    "average": (
        CLEAN + "Average,1,2,3\nStd dev,1,2,3\nN,4,4,4\n",
        "line 7",
        {"skip_line": [7, 8, 9]},
    ),
    "describe": (CLEAN + "mean,1,2,3\n25%,1,2,3\nmax,1,2,3\n", "line 7", {"skip_line": [7, 8, 9]}),
    "count": (CLEAN + "N,4,4,4\n", "line 7.*summary", {"skip_line": [7]}),
    "sd": (CLEAN + "SD,1.5,156,1.69\n", "line 7.*summary", {"skip_line": [7]}),
    "struck out": (CLEAN + "#bad,9,9,9\n", "line 7", {"comment": "#"}),
    "no header": (BODY, "line 1.*39.1", {"header_line": 0}),
    "colons": (CLEAN.replace(",", ":"), None, {"separator": ":"}),
}


@pytest.mark.parametrize(("content", "place", "option"), SETTLED.values(), ids=SETTLED)
def test_the_refusal_names_the_option_that_settles_it(save, content, place, option):
    if place:
        flag = next(iter(option)).replace("_", "-")
        with pytest.raises(CovaryError, match=rf"t\.csv.*{place}.*--{flag}"):
            rows(save(content))
    np.testing.assert_array_equal(matrix(save(content, **option)), EXPECTED)


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_no_number_explains_is_refused(save, mark):
    with pytest.raises(CovaryError, match="two ways"):
        rows(save(f"x;y\n1;3{mark}750\n2;980\n"))


@pytest.mark.parametrize("cell", ["007", "9999999999999999"])
def test_one_cell_does_not_make_a_column_of_identifiers(save, cell):
    assert rows(save(f"x\n12\n{cell}\n1345\n8\n")).names == ("x",)


def test_a_total_in_any_language_is_refused(save):
    lines = "".join(f"r{i},{i * i}.5\n" for i in range(12))
    with pytest.raises(CovaryError, match="line 14: this is a total"):
        rows(save(f"name,x\n{lines}Gesamt,512\n"))
    assert rows(save(f"name,x\n{lines}Gesamt,500\n")).count == 13


def test_a_total_is_found_on_top_and_above_a_remark(save):
    lines = "".join(f"r{i},{i * i}.5\n" for i in range(12))
    for body, line in [(f"Country,512\n{lines}", 2), (f"{lines}Total,512\nSee the notes,\n", 14)]:
        with pytest.raises(CovaryError, match=f"line {line}: this is a total"):
            rows(save(f"name,x\n{body}"))


def test_every_subtotal_is_named_at_once(save):
    text = "kind,x,y\na,1,5\na,2,6\na Total,3,11\nb,4,7\nb,8,9\nb Total,12,16\nGrand Total,15,27\n"
    with pytest.raises(CovaryError, match="--skip-line 4 --skip-line 7 --skip-line 8"):
        rows(save(text), ["x"])


@pytest.mark.parametrize("body", ["a,1\nb,2\nTotal,4\nc,5\n", "m,1\nf,2\nTotal,3\n" * 2])
def test_a_name_or_a_category_called_total_is_a_row(save, body):
    assert rows(save(f"kind,x\n{body}")).count == body.count("\n")


def test_thousands_that_one_column_shows_hold_for_all(save):
    assert matrix(save('x,y\n"1,707.4","2,798"\n')).tolist() == [[1707.4, 2798]]


def test_a_tab_can_be_typed():
    assert Reading(separator="\\t") == Reading(separator="tab") == Reading(separator="\t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
        ("a,^b$\n1,2\n", "takes for a pattern"),
        ("a,b\n1,1.5D+03\n2,'25\n", "line 2: column 'b' holds numbers.*1 more"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: the header has 2 cells, but this line has 3"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4: the header has 3 cells, but this line has 2"),
        ('a,b,c\n"x,y",2,3\n4,5\n1,2,3\n', "line 3: the header has 3"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: a quote"),
        ("a,b\n5 kg,1\n300 g,2\n7 lb,3\n", "line 2: column 'a' holds numbers.*'5 kg'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PAR1\x15 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        ('{"a": 1}', "is JSON"),
        ('{"a": 1}\n{"a": 2}\n\n{"a": 3,}\n', "line 4: .* not one JSON object"),
        (bz2.compress(b"a"), "bzip2"),
        (lzma.compress(b"a"), "xz"),
        (b"<stata_dta><header>", "Stata"),
        (b"\x72\x02\x01\x00\x02", "Stata"),
        (b"$FL2@(#) SPSS", "SPSS"),
        (b"HEADER RECORD*******LIBRARY", "SAS"),
        ("a\n9.4k\n1.2k\n950\n", "line 4.*'950', where others are in 'k'"),
        ("a\n9.4%\n0.105\n0.2\n", "line 2.*'9.4%'"),
        ("a\n$5\n-\n$7\n", "line 3.*may mean zero.*--missing -"),
        (
            "a\n44\n-999\n41\n-999.0\n",
            "line 3.*-999 more than once.*--missing -999.*--kinds a=number",
        ),
    ],
)
def test_damage_is_named(save, content, cause):
    with pytest.raises(CovaryError, match=cause):
        rows(save(content))


def test_identifiers_dates_and_words_are_not_quantities(save):
    lines = (f"00{i},{10**17 + i},2024-01-0{i},31.01.202{i},{i}th,P{i},{i}.5" for i in range(4, 9))
    table = save("\n".join(["id,long,day,tag,place,code,x", *lines]))
    assert rows(table).names == ("x",)
    assert matrix(table, ["ID"])[0] == 4


def test_what_only_resembles_a_summary_a_code_or_a_comment_is_a_row(save):
    assert rows(save("state,x\nNY,7\nOH,9\nTX,20\nSD,3\n")).count == 4
    assert rows(save("score\n99\n60\n99\n80\n")).count == 4
    assert rows(save("rank,x\n#1,5\n#2,3\n#3,4\n")).count == 3
    assert rows(save("kind,x\n#1,5\nb,3\nc,4\n", comment="")).count == 3
    assert matrix(save("x\n$5\n $ - \n($7)\n")).tolist() == [[5], [0], [-7]]


def test_a_formula_with_no_stored_value_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in ["x", "y"], [1, 2], [2, "=A3*2"]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(CovaryError, match="row 3: the formula in cell B3 has no stored value"):
        open_table(path)


def test_years_and_positions_may_be_names(save):
    assert save("land,2019,2020\nx,1.5,2\ny,3,4\n").columns == ("land", "2019", "2020")
    assert save(",0,1\n0,1.5,2\n1,3,4\n").columns == ("column_1", "0", "1")


def test_a_row_of_holes_among_numbers_is_kept(save):
    assert rows(save("a,b\n1,2\n,\n\n3,5\n,\n")).count == 4


class TestManyBatches:
    @pytest.fixture(autouse=True)
    def small_batches(self, monkeypatch):
        monkeypatch.setattr(delimited, "BLOCK", 200)
        monkeypatch.setattr(spool, "IN_MEMORY", 500)

    def test_a_bad_cell_on_the_last_line(self, save):
        lines = "".join(f'"two\nlines",{i}.5\n\n' if i % 40 else f"a,{i}\n" for i in range(100))
        text = f"Title\nname,x\n{lines}b,about 30\n"
        with pytest.raises(CovaryError, match=f"line {text.count(chr(10))}: column 'x'.*about 30"):
            rows(save(text))

    @pytest.mark.parametrize("end", ["\n", "\r\n"])
    def test_a_short_line_is_not_taken_for_a_blank_one(self, save, end):
        text = 'name,x\n"a,\n\nb",1\n\nc,2\nd\ne,3\n'.replace("\n", end)
        with pytest.raises(CovaryError, match="line 7: the header has 2 cells"):
            rows(save(text))
        [batch] = save(text.replace("d", "d,")).batches()
        assert batch.lines.tolist() == [2, 6, 7, 8]

    def test_a_column_is_judged_whole(self, save):
        late = "".join(f"{i},{'' if i < 90 else i},{i if i < 30 else 'no'}\n" for i in range(100))
        found = rows(save("x,late,words\n" + late))
        assert found.names == ("x", "late")
        np.testing.assert_array_equal(found.read().values[88:92, 1], [np.nan, np.nan, 90, 91])
        early = "".join(f"{i},{'pending' if i < 40 else i}\n" for i in range(100))
        with pytest.raises(CovaryError, match=r"line 2: column 'y' holds numbers.*39 more"):
            rows(save("x,y\n" + early))

    def test_any_text_survives(self, save):
        @given(st.lists(st.text('ab ,;"\n\r\té', max_size=6), min_size=30, max_size=60))
        def check(texts):
            lines = [[str(i), "x" + text] for i, text in enumerate(texts)]
            buffer = io.StringIO()
            csv.writer(buffer).writerows([["n", "text"], *lines])
            batches = save(buffer.getvalue()).batches()
            assert [list(row) for batch in batches for row in batch.cells.rows()] == lines

        check()


def test_damaged_files_get_an_answer_or_a_refusal(save):
    parquet = io.BytesIO()
    pl.read_csv(CLEAN.encode()).write_parquet(parquet)
    originals = [CLEAN.encode(), EUROPEAN.encode(), SAME["gzip"], parquet.getvalue()]
    scraps = st.sampled_from([bytes([c]) for c in b'",;\n\r\t\0\xff.-e9 ']) | st.binary(max_size=3)

    @settings(max_examples=150)
    @given(st.sampled_from(originals), st.lists(st.tuples(st.floats(0, 1), scraps), max_size=5))
    def check(content, edits):
        for share, scrap in edits:
            at = int(share * len(content))
            content = content[:at] + scrap + content[at + 1 :]
        try:
            found = rows(save(content))
        except CovaryError:
            return
        assert not np.isinf(found.read().values).any()

    check()


def test_limits(save, monkeypatch):
    monkeypatch.setattr(layout, "MOST_COLUMNS", 3)
    with pytest.raises(CovaryError, match="4 columns, and covary reads up to 3"):
        save(CLEAN)
    monkeypatch.setattr(delimited, "LONGEST_LINE", 100)
    with pytest.raises(CovaryError, match="line of over 100"):
        save("x" * 100_000)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    np.testing.assert_array_equal(matrix(open_table("-")), EXPECTED)


def test_a_folder_of_parquet_files(tmp_path):
    folder = tmp_path / "parts [new]"
    folder.mkdir()
    for number, values in {10: [3.5, None], 2: [1, 2]}.items():
        pl.DataFrame({"x": values}).write_parquet(folder / f"part.{number}.parquet")
    (folder / "_SUCCESS").touch()
    np.testing.assert_array_equal(matrix(open_table(folder)).T, [[1, 2, 3.5, np.nan]])


def test_a_workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Exported today")
        sheet, other = book.add_worksheet("Data"), book.add_worksheet("Other")
        sheet.write("B1", "A title")
        for i, row in enumerate([["id", "x"], ["007", 1.2345678901234e-12], ["008", "NA"]], 2):
            sheet.write_row(i, 1, row)
        sheet.write_formula("C5", "=1/0", value="#DIV/0!")
        other.write_column("A1", ["y", 1, "about 2", 3])
    np.testing.assert_array_equal(matrix(open_table(path)), [[1.2345678901234e-12], [np.nan]])
    assert "#DIV/0!" in open_table(path).notes[-1]
    with pytest.raises(CovaryError, match=r"book.xlsx, row 3: column 'y'.*'about 2'"):
        rows(open_table(path, Reading(sheet="other")))
    with pytest.raises(CovaryError, match=r"no sheet 'z'.*'Data'"):
        open_table(path, Reading(sheet="z"))


def test_a_time_of_day_in_a_workbook_gets_no_date(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["x", "at"])
        sheet.write("A2", 1)
        sheet.write("B2", 0.375, book.add_format({"num_format": "hh:mm"}))
    assert open_table(path).first.cells["at"].to_list() == ["09:00:00"]


def test_a_stray_far_cell_in_a_workbook_is_refused_at_once(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1000000", 1)
    with pytest.raises(CovaryError, match="past the limit"):
        open_table(path)


def test_names_in_another_case(save):
    table = save("Body Mass,t,T\n1,2,3\n")
    assert [table.find(name) for name in ("body_mass", "T", "x")] == ["Body Mass", "T", None]
    with pytest.raises(CovaryError, match="Did you mean 'Body Mass'"):
        table.column("body mas")


@pytest.mark.parametrize(
    "moment",
    [
        "2024-03-31T14:05:09.5",
        "2024-03-31 14:05:09.500Z",
        "2024-03-31T16:35:09.5+02:30",
        "2024/03/31 14:05:09.5",
        "31/03/2024 14:05:09.5",
        "3/31/24 2:05:09.5 PM",
        "31.03.2024 14:05:09,5",
        "31 Mar 2024 14:05:09.5",
        "March 31, 2024 14:05:09.5",
    ],
)
def test_spellings_of_a_date(save, moment):
    seconds, dated = save(f't,x\n"{moment}",1\nNA,2\n').times("T")
    assert dated
    np.testing.assert_array_equal(seconds, [1711893909.5, np.nan])


def test_day_or_month_first(save):
    text = "t,x\n01/02/2024,1\n02/02/2024,2\n"
    with pytest.raises(CovaryError, match=r"line 2.*'01/02/2024'.*%d/%m/%Y and %m/%d/%Y"):
        save(text).times("t")
    assert np.diff(save(text, date_format="%d/%m/%Y").times("t").seconds) == 86400
    assert np.diff(save(text, date_format="%m/%d/%Y").times("t").seconds) == 31 * 86400
    with pytest.raises(CovaryError, match=r"line 3.*'2024-02-30'"):
        save("t,x\n2024-02-28,1\n2024-02-30,2\n").times("t")
