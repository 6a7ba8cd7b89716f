"""Users' embeddings, images and plain text."""

from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image

from geoaft.data.files import limits
from geoaft.errors import InputError

EMBEDDINGS = np.array([[0.5, 1], [2, 3]], np.float16)
GREY = Image.new("L", (2, 2), 90)


def npz(**arrays):
    np.savez(file := BytesIO(), **arrays)
    return file.getvalue()


@pytest.fixture
def folder(tmp_path, read):
    def folder(files):
        for name, content in files.items():
            (path := tmp_path / "own" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            else:
                content.save(path, exif=content.getexif())
        return read("own")

    return folder


@pytest.mark.parametrize("labels", [[7, 3], [7.0, 3.0], ["7", "3"], [b"7", b"3"], [[7], [3]]])
def test_embeddings_take_labels_of_any_plain_type(read, labels):
    data = read("a.npz", npz(embeddings=EMBEDDINGS, labels=labels, split=["train", "val"]))
    assert (data.inputs.dtype, data.inputs.tolist()) == (np.float64, [[0.5, 1], [2, 3]])
    assert (data.classes, data.labels.tolist()) == (("3", "7"), [1, 0])
    assert data.assigned.tolist() == ["train", "validation"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npz(X=EMBEDDINGS, y=[0, 1]), "it holds X, y; save it with np.savez"),
        (npz(embeddings=[1, 2], labels=[0, 1]), r"not int64 of shape \(2,\)"),
        (npz(embeddings=[[1], [np.inf]], labels=[0, 1]), r"embeddings\[1, 0\] is inf"),
        (npz(embeddings=EMBEDDINGS, labels=[0, 1, 1]), "one for each of 2 examples"),
        (npz(embeddings=EMBEDDINGS, labels=[0, np.nan]), "example 1 has no label"),
        (npz(embeddings=EMBEDDINGS, labels=np.array(["a", "b"], object)), "never loaded"),
        (npz(embeddings=EMBEDDINGS, labels=[0, 1])[:-30], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_embeddings_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read("a.npz", content)


def test_clutter_among_images_changes_neither_the_data_nor_its_hash(folder):
    clean = folder({"cat/1.png": GREY, "dog/1.PNG": GREY})
    clutter = [".DS_Store", "cat/._1.png", "cat/Thumbs.db", ".git/x", "README.md", "dog/notes.txt"]
    cluttered = folder(dict.fromkeys(clutter, "x"))
    assert (cluttered.sha256, cluttered.classes) == (clean.sha256, ("cat", "dog"))
    assert np.array_equal(cluttered.inputs, np.full((2, 2, 2), 90))


def test_a_folders_hash_follows_its_labels_and_pixels(folder, tmp_path):
    first = folder({"a/1.png": GREY, "b/1.png": GREY})
    (tmp_path / "own/b").rename(tmp_path / "own/c")
    renamed = folder({})
    redrawn = folder({"a/1.png": Image.new("L", (2, 2), 91)})
    assert len({first.sha256, renamed.sha256, redrawn.sha256}) == 3


def test_images_are_read_as_a_viewer_shows_them(folder):
    palette = Image.new("P", (2, 2), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    files = {
        "a/1-palette.png": palette,
        "a/2-clear.png": Image.new("RGBA", (2, 2), (9, 9, 9, 0)),
        "b/3-deep.png": Image.fromarray(np.full((2, 2), 0x8000, np.uint16)),
        "b/4-print.tif": Image.new("CMYK", (2, 2), (255, 0, 0, 0)),
    }
    colours = folder(files).inputs[:, 0, 0].tolist()
    assert colours == [[10, 20, 30], [255, 255, 255], [128, 128, 128], [0, 255, 255]]


def test_a_photograph_is_turned_upright(folder):
    photograph = Image.fromarray(np.array([[10, 20, 30]], np.uint8))
    photograph.getexif()[ExifTags.Base.Orientation] = 6  # turn clockwise to view
    assert folder({"a/1.png": photograph, "b/1.png": photograph}).inputs[0].tolist() == [
        [10],
        [20],
        [30],
    ]


def test_images_of_many_sizes_come_to_one_within_the_limit(folder):
    data = folder({"a/1.png": Image.new("L", (500, 30)), "b/1.jpg": Image.new("RGB", (10, 40))})
    assert (data.inputs.shape, data.inputs.dtype) == ((2, 40, 224, 3), np.uint8)


def test_folders_may_give_splits_and_parents(folder):
    paths = ["Train/pet/cat/1.png", "Train/tree/oak/1.png", "val/pet/dog/1.png"]
    data = folder(dict.fromkeys(paths, GREY))
    assert (data.classes, data.parents.tolist()) == (("pet/cat", "pet/dog", "tree/oak"), [0, 0, 1])
    assert data.assigned.tolist() == ["train", "train", "validation"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/1.png": GREY, "b/1.heic": "x"}, "b/1.heic cannot be read as an image"),
        ({"a/1.png": GREY, "b/old/1.png": GREY}, "b/old/1.png is out of place"),
        ({"1.png": GREY}, "a folder of images for each class"),
        ({"1.txt": "a", "2.txt": " "}, "2.txt: this file is empty"),
    ],
)
def test_a_bad_folder_is_refused_with_the_file_at_fault(folder, files, message):
    with pytest.raises(InputError, match=message):
        folder(files)


def test_images_that_unpack_past_the_limit_are_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", 10_000)
    with pytest.raises(InputError, match="20,000 bytes of pixels are over the limit"):
        folder(dict.fromkeys(["a/1.png", "b/1.png"], Image.new("L", (100, 100))))


@pytest.mark.parametrize(
    "articles",
    [["a\nb", "c"], ["# A\n\na\n\n## Part\n\nb", "# C\nc"], ["= A =\n\n= = Part = =", "= C =\nc"]],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_articles_start_at_titles_or_else_at_blank_lines(read, articles, newline):
    content = "\ufeff" + "\n \n\n".join(articles) + "\n"
    assert read("a.txt", content.replace("\n", newline)).texts.tolist() == articles


def test_text_with_no_breaks_is_refused_with_the_fix(read):
    with pytest.raises(InputError, match="put a blank line between articles"):
        read("a.txt", "one\ntwo\n")


def test_each_text_file_of_a_folder_is_an_article(folder):
    data = folder({"b.txt": "b\n\nb", "a.txt": "a\n", "more/c.txt": "c", ".d.txt": "d"})
    assert data.texts.tolist() == ["a", "b\n\nb", "c"]
