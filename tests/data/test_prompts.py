"""A user's prompts and responses."""

import numpy as np
import pandas as pd
import pytest

from geoaft.data import piloted
from geoaft.data.own import OwnData
from geoaft.data.splits import NAMES, Splits
from geoaft.errors import InputError

KEYS = {"prompt": "q", "response": "a"}
FRAME = pd.DataFrame(
    {"q": ["Say:\n\n  two  words", "1 + 1"], "a": ['if x:\n\treturn "a,\u00a0b"', "02.0"]}
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", FRAME.to_csv(index=False).replace("\n", "\r\n")),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.parquet", (" " + FRAME + "\n").to_parquet()),
    ],
    ids=["csv", "tsv", "jsonl", "parquet"],
)
def test_texts_keep_their_inner_white_space(read, name, content):
    data = read(name, content, **KEYS)
    assert (data.prompts.tolist(), data.responses.tolist()) == (list(FRAME.q), list(FRAME.a))


@pytest.mark.parametrize("response", ['""', '" \\n"', "null"])
def test_an_empty_response_is_refused_by_its_line(read, response):
    with pytest.raises(InputError, match="line 2 has no response"):
        read("a.jsonl", f'{{"q": "x", "a": 0}}\n{{"q": "y", "a": {response}}}', **KEYS)


@pytest.mark.parametrize("keys", [{"prompt": "q"}, KEYS | {"label": "y"}])
def test_a_prompt_goes_with_a_response_alone(keys):
    with pytest.raises(InputError, match="prompt and response"):
        OwnData.parse({"path": "a.csv", **keys})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("prompts", "more"), [(20, {}), (60, {"group": "g"})])
def test_one_prompt_or_group_lies_in_one_split_whatever_its_responses(read, seed, prompts, more):
    rows = "".join(f"ask {n % prompts},say {n},{n % 20}\n" for n in range(60))
    division = Splits(split_seed=seed).divide(read("a.csv", "q,a,g\n" + rows, **KEYS, **more))
    assert [len(set(division[name] % 20)) for name in NAMES] == [10, 4, 6]


def test_a_piloted_prompt_is_found_after_it_moves_and_gets_another_response(tmp_path):
    data = OwnData.parse({"path": "a.csv", **KEYS})
    (tmp_path / "a.csv").write_text("q,a\nx,1\ny,2\n")
    piloted.record(tmp_path, data, np.array([0]))
    (tmp_path / "a.csv").write_text("q,a\ny,2\nz,1\nX,3\n")
    assert piloted.scored_rows(tmp_path, data).tolist() == [2]
