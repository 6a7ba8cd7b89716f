"""Each registered set's quirks on tiny files, and its published counts on the real ones."""

import gzip
import json
import struct
from importlib import import_module
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from geoaft import registry
from geoaft.data.duplicates import identities
from geoaft.data.sets.catalogue import CATALOGUE
from geoaft.data.sets.fetching import folder
from geoaft.data.source import load
from geoaft.data.splits import NAMES, Splits


@pytest.fixture
def parse(monkeypatch):
    def parse(name, *files):
        module = import_module((loader := registry.load("data set", name)).__module__)
        content = [file.encode() if isinstance(file, str) else file for file in files]
        assert len(content) == len(CATALOGUE[name].files)
        monkeypatch.setattr(module, "contents", lambda _: content)
        return loader.__wrapped__()  # past the cache

    return parse


def real(name):
    if not all((folder() / file.path).is_file() for file in CATALOGUE[name].files):
        pytest.skip(f"GEOAFT_DATA does not hold {name}, and tests never download it")
    return load(name, Path())


def test_every_built_in_set_is_in_the_catalogue():
    entries = registry.REGISTRY["data set"].items()
    assert {name for name, entry in entries if entry.startswith("geoaft.")} == set(CATALOGUE)


def test_digit_images_are_scikit_learns_at_full_range():
    data, expected = load("digit_images", Path()), load_digits()
    assert (data.modality, data.inputs.dtype, data.inputs.max()) == ("images", np.uint8, 255)
    assert np.abs(data.inputs - expected.images * 255 / 16).max() <= 0.5
    assert data.labels.tolist() == expected.target.tolist()


def test_mrpc_keeps_quotes_and_takes_validation_from_the_listed_pairs(parse):
    header = "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
    train = header + '1\t1\t2\t" a\tb\n0\t1\t3\tc\td "\n'
    data = parse("mrpc", train, header + "1\t1\t3\te\tf\n", "1\t3\n")
    assert data.inputs.tolist() == [['" a', "b"], ["c", 'd "'], ["e", "f"]]
    assert data.assigned.tolist() == ["train", "validation", "test"]
    assert (data.labels.tolist(), data.classes[1]) == ([1, 0, 1], "paraphrase")


def test_clinc150_leaves_out_of_scope_queries_out(parse):
    queries = {"oos_test": [["?", "oos"]], "val": [["b", "tip"]], "train": [["a", "pin"]]}
    queries["test"] = [["c", "bill"]]
    domains = {"dining": ["tip"], "bank": ["pin", "bill"]}
    data = parse("clinc150", json.dumps(queries), json.dumps(domains))
    assert (data.inputs.tolist(), data.assigned.tolist()) == (["a", "b", "c"], list(NAMES))
    assert (data.classes, data.parents.tolist()) == (("bill", "pin", "tip"), [0, 0, 1])


def test_banking77_keeps_a_text_with_line_breaks_whole(parse):
    header = "text,category\r\n"
    data = parse("banking77", header + '"\r\na,\r\nb",Refund\r\n', header + "c,reverted?\r\n")
    assert (data.inputs.tolist(), data.classes) == (["a,\nb", "c"], ("Refund", "reverted?"))
    assert data.assigned.tolist() == ["train", "test"]


def test_stsb_has_no_header_and_quotes_its_cells(parse):
    data = parse("stsb", '"a, ""b""",c,5.0\r\n', "d,e,0.25\r\n", "f,g,0.0\r\n")
    assert data.inputs.tolist() == [['a, "b"', "c"], ["d", "e"], ["f", "g"]]
    assert (data.targets.tolist(), data.assigned.tolist()) == ([5, 0.25, 0], list(NAMES))


def test_a_swapped_pair_of_sick_is_a_copy_for_relatedness_but_not_for_entailment(parse):
    header = "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
    rows = ["1\ta\tb\t4.5\tENTAILMENT\n", "2\tb\ta\t4\tNEUTRAL\n", "3\tA\tb\t1\tNEUTRAL\r\n"]
    entailment, related = (
        parse(name, *(header + row for row in rows)) for name in ("sick", "sick_relatedness")
    )
    assert entailment.inputs.tolist() == [["a", "b"], ["b", "a"], ["A", "b"]]
    assert (entailment.classes, entailment.labels.tolist()) == (
        ("entailment", "neutral"),
        [0, 1, 1],
    )
    assert (related.targets.tolist(), related.assigned.tolist()) == ([4.5, 4, 1], list(NAMES))
    assert (identities(entailment).tolist(), identities(related).tolist()) == ([0, 1, 0], [0, 0, 0])


def test_sst2_gets_its_brackets_back(parse):
    data = parse("sst2", "1 a -lrb- crème -rrb- .\n", "0 b\n", "1 2 c\n")
    assert data.inputs.tolist() == ["a ( crème ) .", "b", "2 c"]
    assert [data.classes[label] for label in data.labels] == ["positive", "negative", "positive"]
    assert data.assigned.tolist() == list(NAMES)


def test_trec_is_latin_1_and_has_no_validation(parse):
    data = parse("trec", b"3 Who\xf0 ?\n4 Where ?\n", "5 How far ?\n")
    assert data.inputs.tolist() == ["Whoð ?", "Where ?", "How far ?"]
    assert [data.classes[label] for label in data.labels] == ["person", "location", "number"]
    assert data.assigned.tolist() == ["train", "train", "test"]


def test_omniglot_counts_an_alphabet_in_both_archives_once(parse):
    def archive(root, *alphabets):
        drawing, content = BytesIO(), BytesIO()
        Image.new("1", (3, 3), 1).save(drawing, "PNG")
        with ZipFile(content, "w") as file:
            for alphabet in alphabets:
                file.mkdir(f"{root}/{alphabet}")
                file.writestr(f"{root}/{alphabet}/character01/1_01.png", drawing.getvalue())
        return content.getvalue()

    data = parse("omniglot", archive("one", "Greek", "Korean"), archive("two", "Greek", "Tagalog"))
    assert (data.labels.tolist(), data.parents.tolist()) == ([0, 1, 2], [0, 1, 2])
    assert np.array_equal(data.inputs, np.full((3, 3, 3), 255))


def test_fashion_mnist_skips_the_headers(parse):
    images = struct.pack(">4i", 2051, 2, 28, 28) + bytes([7] * 784 + [200] * 784)
    labels = struct.pack(">2i", 2049, 2) + bytes([9, 1])
    data = parse("fashion_mnist", gzip.compress(images), gzip.compress(labels))
    assert data.inputs.mean((1, 2)).tolist() == [7, 200]
    assert [data.classes[label] for label in data.labels] == ["Ankle boot", "Trouser"]


def test_cranfield_numbers_queries_by_position_and_takes_any_positive_grade(parse):
    document = "<doc><docno>{}</docno><title>x</title><text>{}</text></doc>\n".format
    query = "<top><num> {}</num><title>\r\n{}\r\n</title></top>".format
    data = parse(
        "cranfield",
        document(1, "a\n  wing") + document(2, ""),
        f"<xml>{query(2, 'lift')}{query(8, 'drag')}</xml>",
        "1 0 1 3\r\n1 0 2 0\r\n2 0 2  1\r\n",
    )
    assert (data.queries.tolist(), data.documents.tolist()) == (["lift", "drag"], ["a wing", ""])
    assert data.relevant.tolist() == [[True, False], [False, True]]


def test_wordnet_keeps_senses_apart_and_finds_the_nearest_ancestors(parse):
    pairs = ["cat.n.01 mammal.n.01", "cat.n.02 mammal.n.01", "st._ann's.n.01 mammal.n.01"]
    data = parse(
        "wordnet_mammals", "\n".join([*pairs, "st._ann's.n.01 cat.n.02"]).replace(" ", "\t")
    )
    assert (data.leaves.tolist(), data.inner.tolist()) == (["cat", "st. ann's"], ["cat", "mammal"])
    assert data.ancestors.tolist() == [[False, True], [True, True]]
    assert data.parents.tolist() == [[False, True], [True, False]]


def test_wikitext2_starts_articles_only_at_titles(parse):
    first = " = A = \n \n a \n \n = = Part = = \n \n x \n = y = \n z \n"
    second = " = B = \n \n b \n"
    data = parse("wikitext2", f" \n{first} \n{second}", f" \n{second}")
    assert data.texts.tolist() == [first, second, second]
    assert data.assigned.tolist() == ["train", "train", "test"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mrpc", [3668, 408, 1725]),
        ("clinc150", [15000, 3000, 4500]),
        ("banking77", [10003, 0, 3080]),
        ("stsb", [5749, 1500, 1379]),
        ("sick", [4500, 500, 4927]),
        ("sick_relatedness", [4500, 500, 4927]),
        ("sst2", [6920, 872, 1821]),
        ("trec", [5452, 0, 500]),
        ("wikitext2", [60, 0, 60]),
    ],
)
def test_official_splits_have_their_published_sizes(name, sizes):
    data = real(name)
    assert [(data.assigned == split).sum() for split in NAMES] == sizes
    assert len(Splits().divide(data).test) == sizes[2]


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "per_class", "shape", "parents"),
    [
        ("mrpc", [1901, 3900], (2,), None),
        ("clinc150", [150] * 150, (), 10),
        ("omniglot", [20] * 242, (105, 105), 8),
        ("fashion_mnist", [1000] * 10, (28, 28), None),
    ],
)
def test_classes_have_their_published_sizes(name, per_class, shape, parents):
    data = real(name)
    assert (np.bincount(data.labels).tolist(), data.inputs.shape[1:]) == (per_class, shape)
    assert (None if data.parents is None else len(set(data.parents))) == parents


@pytest.mark.real
def test_five_of_clinc150s_training_texts_are_dropped_as_copies():
    division = Splits().divide(real("clinc150"))
    assert (division.overlaps, len(division.train)) == (5, 14995)


@pytest.mark.real
@pytest.mark.parametrize(("name", "span"), [("stsb", (0, 5)), ("sick_relatedness", (1, 5))])
def test_scores_have_their_published_range(name, span):
    targets = real(name).targets
    assert (targets.min(), targets.max()) == span


@pytest.mark.real
def test_sicks_training_labels_have_their_published_counts():
    data = real("sick")
    counts = np.bincount(data.labels[data.assigned == "train"])
    expected = {"neutral": 2536, "entailment": 1299, "contradiction": 665}
    assert dict(zip(data.classes, counts, strict=True)) == expected


@pytest.mark.real
def test_cranfield_has_its_published_judgements():
    relevant = real("cranfield").relevant
    assert (relevant.shape, relevant.sum()) == ((225, 1400), 1612)
    assert relevant.any(1).all() and relevant[39, 84] and relevant[124, 994]


@pytest.mark.real
def test_every_one_of_the_1180_mammals_is_a_mammal():
    data = real("wordnet_mammals")
    assert len(data.leaves) + len(data.inner) == 1180
    assert data.inner[data.ancestors.all(0)].tolist() == ["mammal"]
