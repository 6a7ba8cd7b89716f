import hashlib
import json
import re
import shutil

import pytest

from benchmarks.common import REPOSITORY
from geoaft import registry
from geoaft.data.sets import fetching
from geoaft.data.sets.catalogue import CATALOGUE
from geoaft.errors import InputError
from geoaft.measures import DataFacts
from geoaft.methods.lora import LoRA
from geoaft.protocol.freezing import amend, freeze, plan_of
from geoaft.protocol.frozen import open_frozen
from geoaft.tasks.synthetic.task import Synthetic
from geoaft.workflow.studies import preregistrations, select
from tests.projects import TOY, cell_records, gate, small_study, touched


def _with_needs(path):
    """A study with a model is a real test. Its data is used if it is here, and never downloaded."""
    names = open_frozen(path).current.hashes().keys()
    files = [file.path for name in names & CATALOGUE.keys() for file in CATALOGUE[name].files]
    absent = not all((fetching.folder() / file).is_file() for file in files)
    marks = [pytest.mark.real, pytest.mark.skipif(absent, reason="GEOAFT_DATA lacks its data")]
    return pytest.param(path, id=path.stem, marks=marks if files else ())


OWN_STUDIES = [_with_needs(path) for path in preregistrations(REPOSITORY)]


def test_the_lock_holds_the_filled_in_protocol_its_sha256_and_data_hashes(project):
    project.freeze(small_study())
    (revision,) = json.loads(project.lock.read_text())["revisions"]
    protocol = revision["protocol"]
    text = json.dumps(protocol, sort_keys=True, separators=(",", ":"))
    assert revision["protocol_hash"] == hashlib.sha256(text.encode()).hexdigest()
    assert protocol["statistics"]["alpha"] == 0.05
    assert protocol["methods"]["geometry"]["signed_gate"] is False
    assert protocol["regimes"]["digits"]["splits"]["split_seed"] == 0
    assert protocol["gates"]["real"]["metric"] == "accuracy"
    assert len(revision["regimes"]["digits"]["setting"]["data"]["hashes"]["digits"]) == 64


def test_an_unfrozen_file_does_not_open(project):
    with pytest.raises(InputError, match=r"small\.yaml: not frozen; run `geoaft freeze"):
        open_frozen(project.write(small_study()))


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"gates": {"wins": gate()}}, "gates.loses"),
        ({"statistics": {"alpha": 0.1}}, "statistics"),
        ({"map": {"method": "geometry", "comparators": ["lora"], "margin": 0.01}}, "map.margin"),
    ],
)
def test_an_edited_file_does_not_open_and_is_not_frozen_over(project, changes, key):
    project.freeze(small_study())
    before = project.lock.read_bytes()
    with pytest.raises(InputError, match=rf"small\.yaml: {key}: edited since .* `geoaft amend"):
        open_frozen(project.write(small_study(**changes)))
    with pytest.raises(InputError, match="a lock is never overwritten"):
        freeze(project.file)
    project.freeze(small_study())
    assert project.lock.read_bytes() == before


def test_an_amendment_appends_its_reason_and_difference(project):
    first = project.freeze(small_study()).current
    study = small_study()
    study["gates"]["wins"]["margin"] = 0.1
    lock = project.amend(study, "the units were wrong")
    assert lock.revisions[0] == first
    assert lock.current.reason == "the units were wrong"
    assert list(map(str, lock.current.changes)) == ["gates.wins.margin: 0.05 → 0.1"]
    assert open_frozen(project.file) == lock


def test_an_amendment_needs_a_lock_a_change_a_reason_and_the_same_study(project):
    with pytest.raises(InputError, match="not frozen"):
        project.amend(small_study())
    project.freeze(small_study())
    with pytest.raises(InputError, match="nothing has changed"):
        project.amend(small_study())
    with pytest.raises(InputError, match="needs a reason"):
        project.amend(small_study(gates={}), " ")
    project.file.write_text(project.file.read_text().replace("study: small", "study: other"))
    with pytest.raises(InputError, match="was frozen as 'small'"):
        amend(project.file, "a new name")


def test_a_later_default_changes_neither_a_frozen_study_nor_its_amendments(project, monkeypatch):
    class LaterLoRA(LoRA):
        rank: int = 16

    study = small_study()
    del study["methods"]["lora"]["rank"]
    before = project.freeze(study).current.methods["lora"]
    monkeypatch.setattr("geoaft.methods.lora.LoRA", LaterLoRA)
    assert registry.load("method", "lora")().rank == 16
    assert open_frozen(project.file).current.methods["lora"] == before
    study["methods"]["new"] = study["methods"]["lora"]
    methods = project.amend(study).current.methods
    assert methods["lora"] == before
    assert methods["new"].trials[0]["rank"] == 16


def test_an_amendment_may_change_what_a_block_is(project):
    project.freeze(small_study())
    study = small_study(search={"trials": 3}, gates={"wins": gate(regime="digits")})
    study["regimes"]["toy"] = TOY | {"teacher": {"family": "lp"}, "sweep": {"batch_size": [2, 4]}}
    study["methods"] = {
        "geometry": {"kind": "geoaft", "family": "lp", "grid": {"p": [1, 3, 4]}},
        "lora": {"kind": "full_qk", "grid": {"lr": [0.1, 0.2, 0.3]}},
    }
    amended = project.amend(study).current
    project.lock.unlink()
    assert amended.protocol == plan_of(project.file).protocol


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"margin": 0.05', '"margin": 0.01'),
        lambda text: text.replace("too few", "just right"),
        lambda text: json.dumps(
            json.loads(text) | {"revisions": json.loads(text)["revisions"][1:]}
        ),
        lambda text: text[: len(text) // 2],
        lambda text: "[]",
    ],
    ids=["margin", "reason", "history", "truncated", "other JSON"],
)
def test_an_edited_lock_does_not_open(project, edit):
    project.freeze(small_study())
    project.amend(small_study(question="Why?"), "too few words")
    project.lock.write_text(edit(project.lock.read_text()))
    with pytest.raises(InputError, match=r"small\.lock: .*restore it from version control"):
        open_frozen(project.file)


def test_a_lock_survives_a_checkout_with_other_line_ends(project):
    lock = project.freeze(small_study())
    project.lock.write_bytes(project.lock.read_bytes().replace(b"\n", b"\r\n"))
    assert open_frozen(project.file) == lock


def test_only_a_cells_own_slice_of_the_protocol_names_it(project):
    def changed_by(edit):
        before = cell_records()
        edit(study)
        project.amend(study)
        return {pair for pair, path in cell_records().items() if path != before.get(pair)}

    project.freeze(study := small_study())
    assert not changed_by(lambda s: s["gates"]["wins"].update(margin=0.2))
    assert not changed_by(lambda s: s["regimes"]["toy"].update(margin=0.2))
    assert changed_by(lambda s: s["methods"]["lora"].update(rank=3)) == {
        ("toy", "lora"),
        ("digits", "lora"),
    }
    assert {regime for regime, _ in changed_by(lambda s: s["regimes"]["toy"].update(steps=9))} == {
        "toy"
    }
    assert len(changed_by(lambda s: s["seeds"]["final"].append(8))) == 6


def test_run_decides_which_studies_a_name_covers(project):
    for run in ("default", "on_request", "by_name"):
        project.freeze(small_study(study=run, run=run))
    assert list(select([])) == ["default"]
    assert list(select(["all"])) == ["default", "on_request"]
    assert list(select(["by_name", "default"])) == ["by_name", "default"]
    with pytest.raises(InputError, match="no study 'byname'; did you mean 'by_name'"):
        select(["byname"])


def test_a_study_is_known_by_the_name_inside_its_file_and_two_may_not_share_one(project):
    freeze(project.write(small_study()).rename(project.file.with_stem("small-study")))
    assert list(select(["small"])) == ["small"]
    project.freeze(small_study())
    with pytest.raises(InputError, match="has the same name"):
        select([])


@pytest.mark.parametrize("path", OWN_STUDIES)
def test_the_projects_own_studies_are_frozen_and_still_mean_the_same(path):
    frozen, today = open_frozen(path).current, plan_of(path)
    for name, regime in frozen.regimes.items():
        assert today.regimes[name].parameters == regime.parameters
        assert today.regimes[name].setting.data == regime.setting.data


@pytest.mark.parametrize("path", [s for s in OWN_STUDIES if "margin:" in s.values[0].read_text()])
def test_options_added_since_freezing_are_no_part_of_an_amendment(path, tmp_path):
    for file in (path, path.with_suffix(".lock")):
        shutil.copy(file, tmp_path)
    (copy := tmp_path / path.name).write_text(
        re.sub(r"margin: 0\.0[12]\b", "margin: 0.03", path.read_text())
    )
    *_, before, after = amend(copy, "a test").revisions
    assert {change.key[-1] for change in after.changes} == {"margin"}
    assert all(after.cell(*pair) == before.cell(*pair) for pair in before.pairs())


@pytest.fixture
def facts(monkeypatch):
    """What the synthetic task says of its data, for a test to change."""
    said = {"hashes": {"table.csv": "a" * 64}}
    monkeypatch.setattr(Synthetic, "facts", lambda _: DataFacts(**said))
    return said


def toy_study(**changes):
    return small_study(regimes={"toy": TOY}, gates={"wins": gate()}, **changes)


def test_facts_recorded_only_since_freezing_are_no_part_of_an_amendment(project, facts):
    project.freeze(toy_study())
    records = cell_records()
    facts |= {"test_digest": "b" * 64, "overlaps": 3}
    freeze(project.file)
    for question in ("Why?", "How?"):
        assert not touched(project.amend(toy_study(question=question)))
    assert cell_records() == records


@pytest.mark.parametrize(
    ("change", "named"),
    [({"hashes": {"table.csv": "c" * 64}}, "'table.csv'"), ({"test_digest": "c"}, "the split")],
)
def test_changed_data_is_named_until_an_amendment_takes_it_in(project, facts, change, named):
    facts["test_digest"] = "b"
    project.freeze(toy_study())
    facts |= change
    for command in (freeze, plan_of):
        with pytest.raises(InputError, match=rf"small\.yaml: regimes\.toy: its data .* \({named}"):
            command(project.file)
    assert touched(amend(project.file, "a corrected table")) == {("wins", "toy")}
    assert len(freeze(project.file).revisions) == 2


def test_tasks_see_the_files_folder_and_an_amendment_keeps_models_pinned(project, monkeypatch):
    def pinned_or_latest(task):
        assert task._context.home == project.file.parent
        return DataFacts(hashes={"model": task._context.revisions.get("model", latest)})

    monkeypatch.setattr(Synthetic, "facts", pinned_or_latest)
    latest = "first"
    project.freeze(study := toy_study())
    latest = "second"
    study["regimes"]["new"] = TOY
    assert project.amend(study).current.regimes["new"].setting.data.hashes == {"model": "first"}
