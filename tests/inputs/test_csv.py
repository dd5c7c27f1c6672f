"""CSV as spreadsheets, scripts and people write it."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrtool.errors import DataError
from mrtool.inputs.formats.csv_cells import split_cells
from mrtool.inputs.formats.csv_layout import Dialect
from tests.support.tables import read, save

ROWS = [{"name": "Ada", "city": "北京", "age": "36"}, {"name": "Bo", "city": "Oslo", "age": "7"}]
CLEAN = "name,city,age\nAda,北京,36\nBo,Oslo,7\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "a title": "Our people\n" + CLEAN,
    "a padded title": "Our people,,\n,,\n" + CLEAN,
    "a title with a comma": "Our people, by age\n\n" + CLEAN,
    "a title with a comma above semicolons": "Our people, by age\n" + CLEAN.replace(",", ";"),
    "labels above": "Exported:,today,\nBy:,a script,\n" + CLEAN,
    "comments": "# made by a script\n# from a, b, c\n" + CLEAN,
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "a delimiter after each row": CLEAN.replace("6\n", "6,\n").replace("7\n", "7,\n"),
    "two files joined": CLEAN.replace("Bo", "\ufeffname,city,age\nBo"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_clean_rows(way):
    found = read(save("a.csv", SAVED[way]))
    assert (found.rows, found.rejects) == (ROWS, [])


def test_a_title_is_reported_and_the_header_can_be_named():
    found = read(save("a.csv", "Our people\n\n" + CLEAN))
    assert "line 3 as the header" in found.notes[0]
    assert (found.counts, found.lines) == ({"title rows": 1}, [4, 5])
    assert read(save("a.csv", "x,y,z\n" + CLEAN), header_line=2).rows == ROWS


@pytest.mark.parametrize(
    "text", ["text,label\nyes, sir,a\nno, sir,b\nok,c\n", "text\nyes, sir\nno, sir\nok\n"]
)
def test_a_header_over_rows_with_unquoted_commas_is_no_title(text):
    found = read(save("a.csv", text))
    assert (found.texts, len(found.rejects)) == (["ok"], 2)


def test_one_column_keeps_what_looks_like_other_delimiters():
    assert read(save("a.csv", 'text\na;b\nc;d\n""\n')).texts == ["a;b", "c;d", ""]


def test_a_first_row_of_data_is_not_taken_for_the_header():
    path = save("a.csv", "5.1,3.5,setosa\n4.9,3.0,setosa\n")
    with pytest.raises(DataError, match=r"(?s)line 1: .* header=False"):
        read(path, may_ask=True)
    assert read(path, header=False).rows[0] == {"column_1": "5.1", "column_2": "3.5", "column_3": "setosa"}
    assert list(read(path, header_line=1).rows[0]) == ["5.1", "3.5", "setosa"]
    assert list(read(save("a.csv", "land,2019,2020\nx,1,2\n")).rows[0]) == ["land", "2019", "2020"]


def test_nameless_and_repeated_columns_get_names_of_their_own():
    assert read(save("a.csv", ",a,a,a_2\n0,1,2,3\n")).rows == [
        {"column_1": "0", "a": "1", "a_3": "2", "a_2": "3"}
    ]


def test_a_header_in_another_encoding_names_the_option():
    path = save("a.csv", "café,age\nAda,1\n".encode("cp1252"))
    with pytest.raises(DataError, match="cp1252"):
        read(path)
    assert read(path, encoding="cp1252").rows == [{"café": "Ada", "age": "1"}]


def test_bad_rows_name_their_lines_and_cost_no_others():
    found = read(save("a.csv", 'a,b\n"x\ny",1\nshort\nx,2,3\n"open,4\nx,5\n"x",6\n'))
    assert [row["b"] for row in found.rows] == ["1", "5", "6"]
    assert [reject.partition(":")[0] for reject in found.rejects] == [f"a.csv, line {n}" for n in (4, 5, 6)]


def test_quotes_in_tsv_may_be_text_or_may_enclose_values():
    assert read(save("a.tsv", 'text\tn\n"Yes," she said\t1\n"No"\t2\n')).texts == ['"Yes," she said', '"No"']
    assert read(save("a.tsv", 'text\tn\n"So\t1\nit ends"\t2\n')).texts == ['"So', 'it ends"']
    assert read(save("a.tsv", 'text\tn\n"a\n""b"""\t1\n')).texts == ['a\n"b"']
    assert read(save("a.csv", 'text,n\n"a",1\n'), quotes=False).texts == ['"a"']


def test_crlf_inside_quotes_is_data_unless_the_whole_file_was_converted():
    text = 'text,n\n"a\nb",1\n'
    converted = read(save("a.csv", text.replace("\n", "\r\n")))
    assert (converted.texts, converted.counts) == (["a\nb"], {"rows whose quoted CRLF became LF": 1})
    assert read(save("a.csv", 'text,n\r"a\nb",1\r')).texts == ["a\nb"]
    assert read(save("a.csv", text.replace("a\n", "a\r\n"))).texts == ["a\r\nb"]


@given(st.lists(st.tuples(*[st.text('ab ,;"\n中', max_size=10)] * 2), max_size=30), st.sampled_from(",;"))
def test_rows_and_their_lines_are_the_same_wherever_the_file_is_cut(small_steps, rows, delimiter):
    rows = [("a", "b"), *((f"x{a}", b) for a, b in rows)]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    whole = read(save("a.csv", file.getvalue()), delimiter=delimiter)
    cut = read("a.csv", size=8, delimiter=delimiter)
    assert whole.rows == cut.rows == [{"a": a, "b": b} for a, b in rows[1:]]
    assert whole.places == cut.places


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(["a", "中", '"', '""', '"a"', '","', ",", ",", " ", "\n", "\n", "\r\n"]), max_size=9
    ),
    st.builds(Dialect, st.just(","), st.booleans(), st.booleans()),
)
def test_cells_that_are_found_at_once_are_those_of_the_standard_reader(parts, dialect):
    text = "".join(parts)
    for width in (1, 2, 3):
        if found := split_cells(text.encode(), dialect, width, 1):
            columns, lines = found
            reader = dialect.reader(io.StringIO(text, newline=""))
            rows, ends = zip(*((row or [""], reader.line_num) for row in reader))
            assert list(map(list, zip(*columns))) == list(rows)
            assert list(lines) == [1, *(end + 1 for end in ends[:-1])]


def test_quotes_and_line_breaks_in_cells_are_found_at_once():
    columns, lines = split_cells(b'1,"a ""b""\nc"\n"2",\n', Dialect(",", quotes=True), 2, 5)
    assert (list(map(list, columns)), list(lines)) == ([["1", "2"], ['a "b"\nc', ""]], [5, 7])


def test_a_quote_inside_a_value_does_not_move_the_cuts(small_steps):
    found = read(save("a.csv", "a,b\n" + 'a 5" nail,"x\ny\nz"\n' * 40), size=8)
    assert found.rows == [{"a": 'a 5" nail', "b": "x\ny\nz"}] * 40
    assert (found.lines, found.tasks > 10) == (list(range(2, 122, 3)), True)
