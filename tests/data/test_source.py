import hashlib
import os
import subprocess
import sys

import jsonschema
import pytest

from geoaft.data.source import Data, components, load, name_of
from geoaft.errors import InputError
from geoaft.options import Options

OWN = {"path": "data/my.csv", "text": "review", "label": "stars"}


class Regime(Options):
    data: Data


@pytest.mark.parametrize(
    ("value", "name", "uses"),
    [("digits", "digits", [("data set", "digits")]), (OWN, "data/my.csv", [])],
)
def test_data_survives_freezing_and_fits_the_schema(value, name, uses):
    regime = Regime.parse({"data": value})
    frozen = regime.model_dump(mode="json")
    assert Regime.parse(frozen) == regime
    assert (name_of(regime.data), components(regime.data)) == (name, uses)
    jsonschema.validate(frozen, Regime.model_json_schema())


def test_the_schema_refuses_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"data": OWN | {"lable": "x"}}, Regime.model_json_schema())


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("digit", "^data: no data set 'digit'; did you mean 'digits'"),
        ("my.csv", "write `data: {path: my.csv}`"),
        (["digits"], "^data: expected a data set's name, or a block"),
        ({"text": "a"}, "^data.path: this key is required"),
        (OWN | {"lable": "x"}, "^data.lable: .* did you mean 'label'"),
        (OWN | {"features": ["x"]}, r"\(features, label, text\) describe no kind of data"),
        ({"path": "a.csv", "label": "x"}, "give text and label"),
    ],
)
def test_a_bad_data_option_gets_one_plain_message(value, message):
    with pytest.raises(InputError, match=message):
        Regime.parse({"data": value})


def test_a_file_is_parsed_once_but_an_edit_of_the_same_size_and_time_is_seen(read, tmp_path):
    first = read("a.csv", "t,y\na,1\nb,2\n", text="t", label="y")
    assert read("a.csv", text="t", label="y") is first
    saved = (tmp_path / "a.csv").stat().st_mtime_ns
    (tmp_path / "a.csv").write_bytes(edited := b"t,y\nc,1\nb,2\n")
    os.utime(tmp_path / "a.csv", ns=(saved, saved))
    second = read("a.csv", text="t", label="y")
    assert second.inputs.tolist() == ["c", "b"]
    assert second.sha256 == hashlib.sha256(edited).hexdigest()


def test_a_missing_file_says_where_paths_start(tmp_path):
    with pytest.raises(InputError, match="does not exist") as raised:
        load(Regime.parse({"data": OWN}).data, tmp_path)
    assert f"starts from {tmp_path}" in str(raised.value)


def test_reading_data_imports_no_heavy_package():
    code = (
        "import sys, geoaft.data.source, geoaft.data.splits;"
        "import geoaft.data.files.reading, geoaft.data.sets.mrpc;"
        "print(*{'torch', 'pandas', 'pyarrow', 'PIL', 'pooch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
