"""Tables as they come: packed, in parts, with no header, with ids, and with other line ends."""

import gzip
import hashlib

import numpy as np
import pandas as pd
import pytest

from geoaft.data.files import limits
from geoaft.errors import InputError
from tests.data.test_own_files import GREY, npz

T = {"text": "t", "label": "y"}
ALL = {"features": ["*"], "label": "y"}
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)).round(2), columns=["a", "b"])
ROWS["y"] = np.repeat(["no", "yes"], 20)
SHUFFLED = np.random.default_rng(0).permutation(40)


def assert_holds_the_rows(data):
    assert data.inputs.tolist() == ROWS[["a", "b"]].to_numpy().tolist()
    assert (data.columns, data.labels.tolist()) == (("a", "b"), [0] * 20 + [1] * 20)


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.csv", ROWS.to_csv(), {}),
        ("a.csv", ROWS.to_csv(index_label="Unnamed: 0"), {}),
        ("a.parquet", ROWS.set_axis(SHUFFLED).to_parquet(), {}),
        ("a.csv", ROWS.to_csv(index_label="id"), {"ignore": ["ID"]}),
        ("a.csv.gz", gzip.compress(ROWS.to_csv(index=False).encode()), {}),
        ("a.jsonl.GZ", gzip.compress(ROWS.to_json(orient="records", lines=True).encode()), {}),
        ("a.csv", ROWS.to_csv(index=False, header=False), {"columns": list("aby")}),
        ("a.csv", ROWS.to_csv(index=False), {"columns": list("aby")}),
        ("a.csv", ROWS.assign(z="").to_csv(index=False, header=False), {"columns": list("aby")}),
        ("a.tsv", ROWS.to_csv(index=False, header=False, sep="\t"), {"columns": list("aby")}),
        (
            "a.csv",
            ROWS.to_csv(index=False, header=False, sep=";", decimal=","),
            {"columns": list("aby")},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_the_same_features_are_read(read, name, content, keys):
    assert_holds_the_rows(read(name, content, **ALL, **keys))


@pytest.mark.parametrize(
    ("column", "values", "what"),
    [
        ("n", np.arange(40), "a row id"),
        ("n", 7000 + SHUFFLED, "a row id"),
        ("n", np.arange(40) ** 3, "a row id"),
        ("customer_id", np.arange(40) // 2, "a row id"),
        ("target", np.repeat([3.5, 1], 20), "the label again"),
    ],
)
def test_a_wildcard_refuses_a_giveaway_that_its_own_name_admits(read, column, values, what):
    content = ROWS.assign(**{column: values}).to_csv(index=False)
    with pytest.raises(InputError, match=f"column '{column}', which looks like {what}"):
        read("a.csv", content, **ALL)
    assert read("a.csv", features=["*", column], label="y").columns == ("a", "b", column)


def test_a_wildcard_takes_whole_numbers_that_merely_differ(read):
    paid = np.random.default_rng(0).choice(90_000, 40, replace=False)
    content = ROWS.assign(paid=paid, age=SHUFFLED // 2, one=1).to_csv(index=False)
    assert read("a.csv", content, **ALL).columns == ("a", "b", "paid", "age", "one")


def test_each_split_may_have_a_table_in_its_own_form(read, tmp_path):
    ROWS[:30].to_csv(tmp_path / "train.csv", index_label="Unnamed: 0")
    ROWS[30:][["y", "b", "a"]].to_parquet(tmp_path / "test.parquet")
    paths = {"train": "train.csv", "test": "test.parquet"}
    assert_holds_the_rows(data := read(paths, **ALL))
    assert data.assigned.tolist() == ["train"] * 30 + ["test"] * 10
    ROWS[30:].assign(a=[1, None] * 5).to_parquet(tmp_path / "test.parquet")
    with pytest.raises(InputError, match=r"row 2 of test\.parquet, column 'a'"):
        read(paths, **ALL)
    ROWS[30:][["y", "b"]].to_parquet(tmp_path / "test.parquet")
    with pytest.raises(InputError, match=r"test\.parquet: no column 'a'"):
        read(paths, **ALL)


@pytest.mark.parametrize("ending", [".npz", ".txt", "-images", "-texts"])
def test_each_split_may_have_its_own_embeddings_text_or_folder(read, tmp_path, ending):
    for split in ("train", "test"):
        (tmp_path / f"{split}.npz").write_bytes(npz(embeddings=np.eye(2), labels=[0, 1]))
        (tmp_path / f"{split}.txt").write_text("one\n\ntwo")
        for name in "ab":
            (tmp_path / f"{split}-images" / name).mkdir(parents=True)
            GREY.save(tmp_path / f"{split}-images" / name / "1.png")
            (tmp_path / f"{split}-texts").mkdir(exist_ok=True)
            (tmp_path / f"{split}-texts" / f"{name}.txt").write_text(name)
    data = read({"train": f"train{ending}", "test": f"test{ending}"})
    assert data.assigned.tolist() == ["train", "train", "test", "test"]


def test_marks_that_cannot_be_seen_make_no_new_class(read):
    data = read("a.csv", "t,y\na,no\nb,\u200bno\nc,yes\ufeff\nd,yes\n", **T)
    assert (data.classes, data.labels.tolist()) == (("no", "yes"), [0, 0, 1, 1])


def test_a_tsv_keeps_its_rows_and_commas(read):
    assert read("a.tsv", "t\na, b\nc,\n", text="t").texts.tolist() == ["a, b", "c,"]
    data = read("a.tsv", 'q\td\n"one\tx\ntwo\ty\n5"\tz\n', query="q", document="d")
    assert data.queries.tolist() == ['"one', "two", '5"']


@pytest.mark.parametrize("cells", [["950", "1.200", "0.125"], ["1.250", "1.200", "12.500"]])
def test_a_tsv_has_decimal_points_where_its_cells_show_it(read, cells):
    content = "x\ty\n" + "".join(f"{cell}\t{n}\n" for n, cell in enumerate(cells))
    assert read("a.tsv", content, **ALL).inputs.ravel().tolist() == list(map(float, cells))


TWO_WAYS = [
    ("a.tsv", 't\na\n"b\nc\nd"\n', {"text": "t"}, "row 3 opens a quote that a later line closes"),
    ("a.tsv", "x\ty\n950\ta\n1.200\tb\n", ALL, "'1.200' may mean 1.2 or 1200"),
    ("a.csv", "t,y\na,1\nb,01\n", T, "row 2 has the label '1' and row 3 has '01'"),
    ("a.csv", "t,y\na,pos\nb,pos.\n", T, r"row 2 has the label 'pos' and row 3 has 'pos\.'"),
    ("a.csv", "t,y\na,pos\nb,ｐｏｓ\n", T, "row 2 has the label 'pos' and row 3 has 'ｐｏｓ'"),
    ("a.csv", "t,y\na,no\nb,n\u200do\n", T, r"row 3 has 'n\\u200do'"),
    ("a.csv", "t,y,part\na,1,train\nb,2,dev\n", T, "add `split: part` to keep them"),
    ("a.jsonl", '{"t":1,"y":1,"Split":0}\n{"t":2,"y":2,"Split":1}', T, "'Split' assigns splits"),
]


@pytest.mark.parametrize(("name", "content", "keys", "message"), TWO_WAYS)
def test_what_reads_in_two_ways_is_refused_if_strict(read, name, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **keys)
    assert read(name, **keys, strict=False).assigned is None


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        (
            "a.csv",
            "a,1,x\nb,2,x\n",
            T | {"columns": ["t", "y"]},
            "2 are named, and the rows have 3",
        ),
        ("a.csv", "text,class\na,1\nb,1\n", T | {"columns": ["t", "y"]}, "looks like a header"),
        ("a.jsonl", "{}", T | {"columns": ["t", "y"]}, "names its own columns"),
        ("a.csv.gz", "t,y\n", T, "Not a gzipped file"),
        ("a.csv.gz", gzip.compress(b"t,y\na,1\n", mtime=0)[:-9], T, "cannot be read"),
        ({"train": "a.csv", "dev": "b.csv"}, None, T, "path.dev: no key 'dev'"),
        ({"train": "a.csv"}, None, T | {"split": "s"}, "give one `path`"),
        (["a.csv"], None, T, "^path: expected a file or a folder"),
    ],
)
def test_a_bad_form_is_refused_with_the_cause(read, name, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **keys)


def test_gzip_is_not_unpacked_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over the limit of 1,000"):
        read("a.csv.gz", gzip.compress(b"a" * 100_000), **T)


def test_line_ends_leave_the_hash_alone_and_either_forms_hash_is_known(read):
    forms = [b"t,y\na,1\nb,2\n", b"t,y\r\na,1\r\nb,2\r\n"]
    hashes = [hashlib.sha256(form).hexdigest() for form in forms]
    for form in forms:
        data = read("a.csv", form, **T)
        assert (data.sha256, {data.sha256, *data.aliases}) == (hashes[0], set(hashes))
