"""A file as people type it gives the protocol of a clean one, or an error that names the key."""

import json

import jsonschema
import pytest

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.protocol.freezing import freeze, plan_of
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.json_schema import json_schema
from geoaft.protocol.yaml_file import read_yaml

CLEAN = """\
format: 1
study: typed
seeds:
  search: [100, 101]
  final: [0, 1, 2, 3, 4, 5, 6, 7]
search:
  trials: 2
regimes:
  toy:
    task: synthetic
    teacher: {family: lp, p: 1.5}
    steps: 1000
  digits:
    task: prototype
    data: digits
    sweep: {latent_dim: [8, 32]}
methods:
  geometry: {kind: geoaft, family: lp, dim: 4, tied: true, grid: {lr: [0.001, 0.01]}}
  "no": {kind: lora, grid: {lr: [0.001, 0.01]}}
gates:
  wins:
    kind: superiority
    regime: toy
    method: geometry
    comparators: ["no"]
    margin: 0.05
"""
GRID = "{lr: [0.001, 0.01]}"


def saved(tmp_path, content, name="study"):
    path = tmp_path / f"{name}.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("0.001", "1e-3").replace("steps: 1000", "steps: 1e3").replace("0.05", ".05"),
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        "# Mine, café\n---\n" + CLEAN.replace("\n", "  # so\n"),
        CLEAN.replace(GRID, f"&rates {GRID}", 1).replace(f"grid: {GRID}", "grid: *rates"),
        CLEAN.replace("    task: synthetic", "    <<: {task: synthetic, steps: 5}"),
        CLEAN.removeprefix("format: 1\n").replace("family: lp, dim: 4", "dim: 4, family: lp")
        + "format: 1",
        CLEAN.replace('"no"', "no").replace("true", "yes"),
        CLEAN.replace("0.05", '"0.05"')
        .replace("[0, 1, 2,", "[2, 1, 0,")
        .replace(": 1\n", ": '1'\n"),
        CLEAN + "run: on_request\n",
        CLEAN + "statistics: {alpha: 0.05}\n",
    ],
    ids=[
        "numbers",
        "crlf",
        "bom",
        "utf-16",
        "comments",
        "anchors",
        "merge",
        "order",
        "no",
        "quotes",
        "run",
        "default",
    ],
)
def test_spelling_does_not_change_the_protocol_or_its_hash(tmp_path, typed):
    clean, other = (
        freeze(saved(tmp_path, text, n)).current for n, text in enumerate((CLEAN, typed))
    )
    assert other.protocol_hash == clean.protocol_hash
    assert other.methods["no"].trials == ({"lr": 0.001, "rank": 2}, {"lr": 0.01, "rank": 2})


def test_a_frozen_file_may_be_saved_again_in_another_spelling(tmp_path):
    frozen = freeze(saved(tmp_path, CLEAN))
    again = "\ufeff# new\n" + CLEAN.replace("0.001", "1e-3").replace("\n", "\r\n") + "run: by_name"
    assert open_frozen(saved(tmp_path, again)) == frozen


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps:", "stepz:", "regimes.toy.stepz: no key 'stepz'; did you mean 'steps'?"),
        ("gates:", "gate:", "gate: no key 'gate'; did you mean 'gates'?"),
        ("dim: 4", "dmi: 4", "methods.geometry.dmi: no key 'dmi'; did you mean 'dim'?"),
        ("kind: lora", "kind: lroa", "methods.no.kind: no method 'lroa'; did you mean 'lora'?"),
        (
            "family: lp, dim",
            "family: lpp, dim",
            "methods.geometry.family: no family 'lpp'; did you",
        ),
        ("family: lp, p", "family: l3, p", "regimes.toy.teacher.family: no family 'l3'"),
        ("family: lp, p", "family: l1, p", "regimes.toy.teacher.p: no key 'p'"),
        ("p: 1.5", "p: 9", "regimes.toy.teacher.p: input should be less than or equal to 8; got 9"),
        ("task: synthetic", "task: synth", "regimes.toy.task: no task 'synth'; did you mean"),
        ("data: digits", "data: digit", "regimes.digits.data: no data set 'digit'; did you mean"),
        (
            "data: digits",
            "data: digits\n    splits: {train: 0.7}",
            "splits: train, validation and test must add",
        ),
        ("[8, 32]", "[8, 65]", "regimes.digits.latent_dim: digits has only 64 components"),
        ("[8, 32]", "[8, 0]", "regimes.digits.sweep.latent_dim: input should be greater than 0"),
        ("[8, 32]", "[{p: 1}]", "regimes.digits.sweep.latent_dim.0: expected one value"),
        ("[8, 32]", "8", "regimes.digits.sweep.latent_dim: expected a list"),
        (
            '["no"]',
            "[geomtry]",
            "gates.wins.comparators: no method 'geomtry'; did you mean 'geometry'?",
        ),
        ('["no"]', "[geometry]", "gates.wins.comparators: 'geometry' is the method itself"),
        ("regime: toy", "regime: tyo", "gates.wins.regime: no regime 'tyo'; did you mean 'toy'?"),
        (
            "margin: 0.05",
            "margin: -0.05",
            "gates.wins.margin: input should be greater than or equal to 0",
        ),
        ("margin: 0.05", "margin: 5%", "gates.wins.margin: input should be a valid number"),
        ("margin: 0.05", "margin: 0,05", "gates.wins.margin: input should be a valid number"),
        ("margin: 0.05", "margin: nan", "gates.wins.margin: input should be a finite number"),
        ("    margin: 0.05\n", "", "gates.wins.margin: this key is required"),
        (
            "margin: 0.05",
            "margin: 0.05\n    margin: 0",
            "gates.wins.margin: given twice, on lines 26 and 27",
        ),
        (
            "margin: 0.05",
            "margin: 0.05\n    metric: accuracy",
            "gates.wins.metric: no synthetic metric 'accuracy'",
        ),
        ("[100, 101]", "[100, 7]", "seeds.final: [7] are also search seeds"),
        ("[100, 101]", "[100, 100]", "seeds.search: 100 is listed twice"),
        ("3, 4, 5, 6, 7]", "3]", "gates.wins: could not pass: with 4 seeds"),
        (
            "trials: 2",
            "trials: 3",
            "methods.geometry.grid: has 2 combinations, but search.trials is 3",
        ),
        ("trials: 2", "trials: true", "search.trials: true and false are not values"),
        (
            f"lora, grid: {GRID}",
            "lora",
            "methods.no.grid: has 1 combination, but search.trials is 2",
        ),
        (
            "[0.001, 0.01]",
            "[0.01, '1e-2']",
            "methods.geometry.grid: two of its values are the same",
        ),
        (
            "[0.001, 0.01]",
            "[0.001, -1]",
            "methods.geometry.grid.lr: input should be greater than 0",
        ),
        ("{lr: [0.001", "{rl: [0.001", "methods.geometry.grid.rl: no key 'rl'"),
        ("dim: 4", "lr: 0.1", "methods.geometry.grid.lr: also has a fixed value"),
        (
            "dim: 4",
            "dim: wide",
            "methods.geometry.dim: expected a whole number from 1 to 4096, or 'full'",
        ),
        ("  geometry: {", "  base: {kind: lora}\n  geometry: {", "methods.base: this name is kept"),
        ("study: typed", "study: all", "study: 'all' is reserved"),
        ("study: typed", "study: ../up", "study: '../up' will name a folder"),
        ("format: 1", "format: 2", "format: input should be 1"),
        (
            "format: 1",
            "format: 1\nrun: never",
            "run: input should be 'default', 'on_request' or 'by_name'",
        ),
        ("study: typed", "study:\xa0typed", "line 2: YAML does not take a no-break space"),
        ("  trials", "\ttrials", "line 7: YAML does not allow a tab here"),
        ("format: 1", "format: 1\nquestion: a: b", "line 2: mapping values are not allowed"),
        ("steps: 1000", "tokens: 4000", "regimes.toy.train_sequences: this split holds"),
        ("format: 1", "format: 1\nquestion:", "question: a value is missing"),
        (CLEAN, f"```yaml\n{CLEAN}```\n", "line 1: ``` is Markdown, and not YAML"),
        (CLEAN, "", "expected `key: value` lines"),
    ],
)
def test_a_fault_is_refused_with_its_file_and_key(tmp_path, old, new, message):
    path = saved(tmp_path, CLEAN.replace(old, new, 1))
    with pytest.raises(InputError) as raised:
        freeze(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert message in str(raised.value)
    assert not path.with_suffix(".lock").exists()


def test_a_test_on_shared_examples_needs_five_seeds(tmp_path):
    text = CLEAN.replace("regime: toy", "regime: digits").replace("3, 4, 5, 6, 7]", "3]")
    with pytest.raises(InputError, match="needs at least 5 seeds"):
        freeze(saved(tmp_path, text))


@pytest.mark.parametrize("head", ["", "%YAML 1.1\n---\n"])
def test_scalars_follow_yaml_1_2_but_dates_and_names_stay_text(tmp_path, head):
    typed = {"1e-3": 0.001, "-.5": -0.5, "1.": 1.0, "010": 10, "+7": 7, "TRUE": True, "~": None}
    words = ["no", "on", "2024-01-31", "2024-13-45", "2024_01", "1_0.5", "0b10", "0x1f", "1:30"]
    cases = typed | {word: word for word in [*words, "=", "_", "nan"]} | {"'1'": "1", "": None}
    lines = "".join(f"- {text}\n" for text in cases)
    found = read_yaml(saved(tmp_path, f"{head}a:\n{lines}"))["a"]
    assert list(map(repr, found)) == list(map(repr, cases.values()))


def test_keys_are_text_and_the_first_merged_mapping_wins(tmp_path):
    text = "1: &a {1.0: x, null: y}\n01: {<<: [*a, {1.0: z, true: z}], null: own}"
    assert read_yaml(saved(tmp_path, text)) == {
        "1": {"1.0": "x", "null": "y"},
        "01": {"1.0": "x", "null": "own", "true": "z"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "1" * 5000, "a: cannot read '111"),
        ("a: !!bool perhaps", "a: cannot read 'perhaps'"),
        ("%YAML 1.9\n---\na: 1", "remove the `%YAML` line"),
        ("a: *b", "line 1: found undefined alias"),
        ("a: 1\n---\nb: 2", "line 2: but found another document"),
        ("[a]: 1", "line 1: a key must be plain text"),
    ],
    ids=["digits", "tag", "version", "alias", "documents", "key"],
)
def test_yaml_that_cannot_be_read_gets_a_plain_message(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_yaml(saved(tmp_path, text))


def test_text_in_another_encoding_is_refused_with_the_fix(tmp_path):
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_yaml(saved(tmp_path, ("# café\n" + CLEAN).encode("cp1252")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace(
                "{latent_dim: [8, 32]}", json.dumps(dict.fromkeys("abcdefgh", (*range(30),)))
            ),
            "the limit is 5,000",
        ),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "limit",
        ),
        ("a: &a [*a]", "an alias contains itself"),
        ("#" * 2_000_000, "larger than the limit"),
    ],
    ids=["cells", "aliases", "cycle", "bytes"],
)
def test_input_past_a_limit_is_refused_without_being_expanded(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        plan_of(saved(tmp_path, text))


def test_a_sweep_makes_a_regime_and_a_gate_for_each_value(tmp_path):
    text = CLEAN.replace(", p: 1.5}", "}\n    sweep: {teacher.p: [1.5, 3]}")
    plan = plan_of(saved(tmp_path, text))
    assert list(plan.gates()) == [("wins", "toy:teacher.p=1.5"), ("wins", "toy:teacher.p=3.0")]
    assert plan.regimes["toy:teacher.p=3.0"].setting.options["teacher"]["p"] == 3
    assert plan.regimes["digits:latent_dim=32"].parameters["no"] == (4 * 2 * 32 + 1,) * 2
    assert "base" in plan.methods


def test_the_published_json_schema_is_current_and_knows_each_kinds_keys(tmp_path):
    schema = json.loads((REPOSITORY / "docs/preregistration.schema.json").read_text())
    assert schema == json_schema(), "run: geoaft schema > docs/preregistration.schema.json"
    validator = jsonschema.Draft202012Validator(schema)
    for path in (saved(tmp_path, CLEAN), *(REPOSITORY / "preregistration").glob("*.yaml")):
        validator.validate(read_yaml(path))
    for old, new in (
        ("steps:", "stepz:"),
        ("dim: 4", "rank: 4"),
        ("family: lp, p", "family: l3, p"),
    ):
        assert not validator.is_valid(read_yaml(saved(tmp_path, CLEAN.replace(old, new))))
