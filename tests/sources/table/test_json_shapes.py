"""A JSON file that is one object may hold the whole table."""

import json

import pytest

import mrtool
from tests.support.tables import jsonl, read, rows_in, save

ROWS = [{"t": "dry", "label": 0}, {"t": "wet, }]", "label": 1}, {"t": "冰", "label": 1}]
BY_ROW = dict(enumerate(ROWS))
LISTS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
BY_COLUMN = {name: dict(enumerate(values)) for name, values in LISTS.items()}
SPLIT = {"columns": list(LISTS), "index": [0, 1, 2], "data": [list(row.values()) for row in ROWS]}
TABLES = [
    {"version": "2", "data": ROWS, "tags": ["a", ["b"]]},
    {"code": 0, "result": {"rows": ROWS, "page": {"next": None}}},
    {"schema": {"fields": [{"name": "t"}]}, "data": ROWS},
    BY_COLUMN,
    BY_ROW,
    SPLIT,
    {"header": SPLIT["columns"], "rows": SPLIT["data"]},
    {"v": 1, "data": BY_COLUMN},
]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("whole", TABLES)
def test_a_table_that_leaves_no_doubt_is_read(table, whole, indent):
    table("a.json", json.dumps(whole, indent=indent))
    assert rows_in() == ROWS


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("size", [1, 50, 10_000])
def test_rows_under_a_key_are_streamed(small_steps, pipe_in, size, indent):
    text = json.dumps({"v": [1], "data": ROWS * 20, "after": {"a": [{"b": 1}]}, "z": [2]}, indent=indent)
    found = read(save("a.json", text), size, may_ask=True)
    assert (found.rows, found.tasks > 1) == (ROWS * 20, size < 10_000)
    assert [text.split("\n")[line - 1].strip()[0] for line in found.lines] == ["{"] * 60
    pipe_in(text.encode())
    assert read("-", size, may_ask=True).rows == ROWS * 20


def test_the_start_of_a_long_file_tells_its_form(small_steps):
    long = {name: dict(enumerate(values * 20)) for name, values in LISTS.items()}
    assert read(save("a.json", json.dumps(long)), may_ask=True).rows == ROWS * 20
    assert len(read(save("a.json", jsonl(*[{"data": ROWS * 9}] * 2)), may_ask=True).rows) == 2
    with pytest.raises(mrtool.DataError, match='json_key="test"'):
        read(save("a.json", json.dumps({"data": ROWS * 20, "test": ROWS})), may_ask=True)


@pytest.mark.parametrize(
    ("whole", "readings"),
    [
        ({"train": ROWS, "test": ROWS[:2]}, [ROWS, ROWS[:2]]),
        ({"id": 7, "sentences": ROWS}, [ROWS]),
        (LISTS, [ROWS]),
        ({"data": LISTS}, [ROWS]),
        ({"content": "About", "data": ROWS}, [ROWS]),
        ({"input_ids": [[1], [2]]}, [[{"input_ids": [1]}, {"input_ids": [2]}]]),
        (
            {"a": {"x": 1, "y": 2}, "b": {"x": 3, "y": 4}},
            [
                [{"index": "a", "x": 1, "y": 2}, {"index": "b", "x": 3, "y": 4}],
                [{"index": "x", "a": 1, "b": 3}, {"index": "y", "a": 2, "b": 4}],
            ],
        ),
        ({"0": "cat", "1": "dog"}, [[{"value": "cat"}, {"value": "dog"}]]),
        ({"a.jpg": 0, "b.jpg": 1}, [[{"index": "a.jpg", "value": 0}, {"index": "b.jpg", "value": 1}]]),
        ({"p": ["a"], "n": []}, [[{"index": "p", "value": '["a"]'}, {"index": "n", "value": "[]"}]]),
    ],
)
def test_each_reading_of_a_doubtful_object_works(follow, whole, readings):
    *tables, as_one_row = follow("convert", "table", save("a.json", json.dumps(whole)), "-o", "t.mr")
    assert (tables, len(as_one_row)) == (readings, 1)


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("a.jsonl", {"id": 1, "boxes": ROWS}),
        ("a.json", {"messages": ROWS}),
        ("a.json", {"text": "a", "entities": ROWS}),
        ("a.json", {"name": "a", "size": 1, "ids": [1, 2]}),
    ],
)
def test_a_record_stays_one_row(table, name, record):
    table(name, json.dumps(record))
    assert [list(row) for row in rows_in()] == [list(record)]


def test_a_folder_may_have_a_record_a_file(cli):
    for number in range(3):
        save(f"in/{number}.json", json.dumps({"id": number, "boxes": ROWS}))
    cli("convert", "table", "in", "-o", "t.mr")
    assert [row["id"] for row in rows_in()] == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        ('{"a": [], "b": 1}', "--json-key=c", "the keys of a.json are a, b"),
        ('{"a": {}}', "--json-key=a", "no array under a"),
        ('{"a": [{"x": 1}]}\n{"a": [{"x": 2}]}', "--json-key=a", "more follows"),
        ('{"a": [{"x": 1}, {"x"', "--json-key=a", "cut short"),
        ('{"a": [1], "b": [1, 2]}', "--json-form=columns", "one length"),
        ('{"columns": ["a"], "data": [[1, 2]]}', "--json-form=split", "row 0"),
    ],
)
def test_a_wrong_choice_is_named(table, text, option, message):
    assert message in table("a.json", text, option, code=None).err


def test_dotted_names_reach_inside_json(table):
    text = jsonl({"id": 1, "tr": {"en": "a", "n.o": {"x": [5, 6]}}}, {"id": 2, "tr": {"en": "b"}})
    table("a.jsonl", text, "--select", "tr.en,tr.n.o.x.1", "--fill", "tr.n.o.x.1=0")
    assert rows_in() == [{"tr_en": "a", "tr_n_o_x_1": 6}, {"tr_en": "b", "tr_n_o_x_1": 0}]
    table("a.jsonl", text, "--map", "en=tr.en", "--drop", "tr")
    assert rows_in() == [{"id": 1, "en": "a"}, {"id": 2, "en": "b"}]
    table("a.jsonl", text, "--schema", '{"tr_en": {"type": "string"}}')
    assert rows_in() == [{"tr_en": "a"}, {"tr_en": "b"}]
    assert "id, tr, tr.en, tr.n.o.x" in table("a.jsonl", text, "--select", "tr.fr", code=2).err


def test_files_that_are_a_record_each(cli, follow):
    for name in "ab":
        save(f"vectors/{name}.json", json.dumps({"name": name, "x": [1, 2]}))
        save(f"pages/{name}.json", json.dumps({"id": name, "data": ROWS}))
    cli("convert", "table", "vectors", "-o", "t.mr")
    assert rows_in() == [{"name": name, "x": [1, 2]} for name in "ab"]
    as_pages, as_records = follow("convert", "table", "pages", "-o", "p.mr")
    assert (as_pages, len(as_records)) == (ROWS * 2, 2)
    for name in "ab":
        save(f"columns/{name}.json", json.dumps({"name": name, **LISTS}))
    assert follow("convert", "table", "columns", "-o", "c.mr")[0] == ROWS * 2


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('[[1.5,"ash",0],[2.5,"elm",1]]', []),
        ('[\n [1.5, "ash", 0],\n [2.5, "elm", 1]\n]', []),
        ('[1.5,"ash",0]\n[2.5,"elm",1]\n', []),
        ('{"table": [[1.5,"ash",0],[2.5,"elm",1]]}', ["--json-key=table"]),
    ],
)
def test_rows_may_be_lists(table, text, options):
    table("a.json", text, *options)
    assert rows_in() == [
        {"column_1": 1.5, "column_2": "ash", "column_3": 0},
        {"column_1": 2.5, "column_2": "elm", "column_3": 1},
    ]


def test_lists_may_have_a_header_and_must_have_one_length(table):
    table("a.json", '[["tree", "age"], ["ash", 7]]')
    assert rows_in() == [{"tree": "ash", "age": 7}]
    table("a.json", '[["tree", "age"], ["ash", 7]]', "--no-header")
    assert len(rows_in()) == 2
    assert "not a list of 2 values" in table("a.json", "[[1, 2], [3]]", code=1).err
