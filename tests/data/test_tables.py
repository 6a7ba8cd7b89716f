import csv
import io
import json
import random

import pandas as pd
import pytest

from geoaft.data.files import limits
from geoaft.errors import InputError

TEXT = {"text": "text", "label": "class_name"}
NUMBERS = {"features": ["x*"], "label": "y"}
CLEAN = 'text,class_name\n"Yes, ""café""",NA\n"two\nlines",late fee\nnull,NA\n'
RECORDS = [
    {"text": 'Yes, "café"', "class_name": "NA"},
    {"text": "two\nlines", "class_name": "late fee"},
    {"text": "null", "class_name": "NA"},
]


def delimited(delimiter, rows=None):
    file = io.StringIO()
    rows = rows or [RECORDS[0].keys(), *(record.values() for record in RECORDS)]
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue()


def pairs(data):
    return [(x, data.classes[y]) for x, y in zip(data.inputs.tolist(), data.labels, strict=True)]


SAVED = {
    "clean.csv": CLEAN,
    "bom.CSV": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": delimited(";"),
    "sep.csv": "sep=;\n" + delimited(";"),
    "tabs.tsv": delimited("\t"),
    "tabs.txt": delimited("\t"),
    "blanks.csv": "\n" + CLEAN.replace("null", ",\n\n \nnull") + ",\n,\n",
    "title.csv": "Text, by class;\n;\n" + delimited(";"),
    "header.csv": CLEAN.replace("text,class_name", " Text , Class  Name"),
    "spaces.csv": CLEAN.replace("late fee", " late\u00a0 fee "),
    "trailing.csv": CLEAN.replace("NA\n", "NA,\n").replace("fee\n", "fee,\n"),
    "joined.csv": CLEAN.replace("null", "text,class_name\nnull"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "table.parquet": pd.DataFrame(RECORDS, index=[7, 3, 5]).assign(other=1.5).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, name):
    data = read(name, SAVED[name], **TEXT)
    assert pairs(data) == [tuple(record.values()) for record in RECORDS]
    assert data.classes == ("NA", "late fee")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_any_text_that_a_csv_writer_saves_comes_back(read, delimiter):
    draw = random.Random(0)
    texts = ["<" + "".join(draw.choices("a é,;\t\n\"'|\u2028", k=8)) + ">" for _ in range(300)]
    rows = [(text, draw.choice(["yes", "no"])) for text in texts]
    assert pairs(read("a.csv", delimited(delimiter, [TEXT.values(), *rows]), **TEXT)) == rows


@pytest.mark.parametrize("texts", [['"Hi," he said', "b", "c"], ['"open', "b", 'five inches: 5"']])
def test_a_tsv_may_hold_quotes_as_plain_text(read, texts):
    rows = list(zip(texts, "aba", strict=True))
    content = "".join(f"{text}\t{label}\n" for text, label in [TEXT.values(), *rows])
    assert pairs(read("a.tsv", content, **TEXT)) == rows


@pytest.mark.parametrize(
    "content",
    [
        "x1,y,x2\n0.5,a,-1234.25\n3,b,1e-3\n",
        'x1,y,x2\n.5,a,"-1,234.25"\n+3,b,0.001\n',
        "x1;y;x2\n0,5;a;-1.234,25\n3;b;1E-03\n",
        "x1;y;x2\n0.5;a;-1234.25\n3;b;0.001\n",
        'x1,y,x2\n"0,5",a,"−1 234,25"\n3,b,"0,001"\n',
    ],
)
def test_numbers_may_have_a_decimal_point_or_comma(read, content):
    data = read("a.csv", content, **NUMBERS)
    assert (data.modality, data.inputs.tolist()) == ("features", [[0.5, -1234.25], [3, 0.001]])


def test_a_column_may_hold_whole_embeddings(read):
    frame = pd.DataFrame({"x": [[0.1, 2.0], [3.0, 4e-20]], "y": [1.0, 2.0]})
    expected = [([0.1, 2], "1"), ([3, 4e-20], "2")]
    assert pairs(read("a.parquet", frame.to_parquet(), **NUMBERS)) == expected


def test_a_star_takes_every_column_that_no_other_key_names(read):
    data = read("a.csv", "a,y,b\n1,7,2\n3,8,4\n", features=["*"], label="y")
    assert data.inputs.tolist() == [[1, 2], [3, 4]]


def test_pairs_splits_groups_and_parents_are_read(read):
    content = "a,b,y,s,g,p\n1,2,cat,Train,u,pet\n3,4,oak,dev,v,tree\n5,6,dog,train,u,pet\n"
    keys = {"text": "a", "text_pair": "b", "label": "y", "split": "s", "group": "g", "parent": "p"}
    data = read("a.csv", content, **keys)
    assert (data.modality, data.inputs[1].tolist()) == ("text pairs", ["3", "4"])
    assert data.assigned.tolist() == ["train", "validation", "train"]
    assert (data.groups.tolist(), data.parents.tolist()) == ([0, 1, 0], [0, 0, 1])


def test_a_text_column_alone_gives_articles(read):
    assert read("a.csv", CLEAN, text="text").texts.tolist() == [row["text"] for row in RECORDS]


def test_relevant_pairs_give_judged_queries(read):
    content = "q,d,s\nlift,wing,train\ndrag,hull,test\nlift,hull,train\n"
    data = read("a.csv", content, query="q", document="d", split="s")
    assert (data.queries.tolist(), data.documents.tolist()) == (["lift", "drag"], ["wing", "hull"])
    assert data.relevant.tolist() == [[True, True], [False, True]]
    assert data.assigned.tolist() == ["train", "test"]


def test_children_and_parents_give_a_taxonomy_with_every_ancestor(read):
    data = read("a.csv", "c,p\nlife,\npug,dog\ndog,life\noak,life\n", child="c", parent="p")
    assert (data.leaves.tolist(), data.inner.tolist()) == (["oak", "pug"], ["dog", "life"])
    assert data.ancestors.tolist() == [[False, True], [True, True]]
    assert data.parents.tolist() == [[False, True], [True, False]]


T = {"text": "t", "label": "y"}


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("a.csv", "", T, "empty"),
        ("a.csv", "t,y\n", T, "no rows under the header"),
        ("a.csv", "Title\nt;y\na;1\n", {}, "name the columns .* has t, y"),
        ("a.csv", "text;klass_name\na;1\n", TEXT, "label: .* did you mean 'klass_name'"),
        ("a.csv", "t,y,Y\na,1,2\n", T, "label: 2 columns are named 'y'"),
        ("a.csv", "t,y\na,1\n", T | {"text": "y"}, "two keys name the column 'y'"),
        ("a.csv", 'Title\n\nt,y\n"a\nb",1\n\nc\n', T, "row 6 has no label"),
        ("a.csv", "t,y\na,1\n,2\n", T, "row 3 has no text"),
        ("a.csv", "t,y\na,1\nb,1\n", T, "every example has the label '1'"),
        ("a.csv", "t,y\na,Pos\nb,pos\n", T, "row 2 has the label 'Pos' and row 3 has 'pos'"),
        ("a.csv", "t,y\na,1\nb,1.0\n", T, "row 2 has the label '1' and row 3 has '1.0'"),
        ("a.csv", "t,y\na,1\nb, c,2\n", T, "row 3 has 3 cells and the header has 2"),
        ("a.csv", "t,y,note\na,1,\nb, c,2,\n", T, "row 3 has 4 cells and the header has 3"),
        ("a.csv", 't,y\na,1\n"b,2\nc,1\n', T, "row 3 has a stray quote"),
        ("a.csv", 't,y\na,1\n"b,2\nc,1\n5",1\nd,2\n', T, "row 3 has a stray quote that takes in"),
        ("a.csv", "t,y\na,1\ncafé,2\n".encode("cp1252"), T, "line 3 is not UTF-8; save"),
        ("a.csv", "t,y\na,1\n".encode("utf-16-le"), T, "save the file as UTF-8"),
        ("a.csv", "x,y\n1,a\nnan,b\n", NUMBERS, "row 3, column 'x': 'nan' is not a finite"),
        ("a.csv", "x,y\n1e999,a\n1,b\n", NUMBERS, "row 2, column 'x': '1e999' is not a finite"),
        ("a.csv", "x;y\n1,234;a\n2;b\n", NUMBERS, "'1,234' may mean 1234 or 1.234"),
        ("a.csv", "x;y\n1.234;a\n2;b\n", NUMBERS, "'1.234' may mean 1.234 or 1234"),
        ("a.csv", "x;y\n1,5;a\n2.5;b\n", NUMBERS, "use one decimal mark"),
        ("a.csv", "t,y,s\na,1,held\n", T | {"split": "s"}, "row 2 has the split 'held'"),
        ("a.csv", "t,y,s\na,1,test\n", T | {"split": "s"}, "no example has the split 'train'"),
        ("a.csv", "t,y,p\na,1,u\nb,1,v\n", T | {"parent": "p"}, "label '1' has the parent 'u' in"),
        (
            "a.csv",
            "t,y,s,g\na,1,train,u\nb,2,test,u\n",
            T | {"split": "s", "group": "g"},
            "group 'u' has the split 'train' in row 2 and 'test' in row 3",
        ),
        ("a.csv", "c,p\na,b\nb,a\n", {"child": "c", "parent": "p"}, "its own ancestor"),
        ("a.jsonl", '{"t": "a", "y": 1}\n\n{"t": "b"', T, "line 3 is not JSON"),
        ("a.jsonl", '[{"t": "a", "y": 1}]', T, "line 1 is not an object"),
        ("a.jsonl", '{"t": "a", "y": 1}\n{"t": "b", "y": NaN}', T, "line 2 has no label"),
        ("a.jsonl", '{"t": "a", "y": [1, 2]}', T, "line 1 has a list as its label"),
        ("a.jsonl", '{"x": [1], "y": 1}\n{"x": [1, 2], "y": 2}', NUMBERS, "line 2 has 2 features"),
        ("a.jsonl", '{"x": 1, "y": 1}\n{"y": 2}', NUMBERS, "line 2, column 'x': '' is not a"),
        ("a.parquet", "t,y\n", T, "not a whole Parquet file"),
        ("a.xlsx", "PK", T, "save it as one of .csv"),
    ],
)
def test_a_bad_table_is_refused_by_file_row_and_cause(read, tmp_path, name, content, keys, message):
    with pytest.raises(InputError, match=message) as raised:
        read(name, content, **keys)
    assert raised.value.file == tmp_path / name


def test_a_file_past_the_limit_is_refused_unread(read, tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match="100,000,001 bytes are over the limit of 100,000,000"):
        read("a.csv", **T)


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl", "table.parquet"])
def test_too_many_rows_are_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "EXAMPLES", 2)
    with pytest.raises(InputError, match="over the limit of 2"):
        read(f"long-{name}", SAVED[name], **TEXT)
