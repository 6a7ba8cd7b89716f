"""Plug-ins in a study: frozen, amended, trained, and never run by what only reads."""

import hashlib
import json
import shutil

import pytest
import torch

from benchmarks.common import REPOSITORY
from geoaft import GeometryResidual, plugins, registry
from geoaft.errors import InputError
from geoaft.gates.audit import audit
from geoaft.protocol.freezing import amend, freeze, plan_of
from geoaft.protocol.frozen import open_frozen
from geoaft.protocol.resolve import resolve
from geoaft.protocol.yaml_file import read_yaml
from geoaft.run_context import RunContext
from geoaft.training.cell import Trainer
from geoaft.workflow.piloting import pilot_cells
from tests.projects import TOY, cell_records, gate, small_study, touched

EXAMPLES = REPOSITORY / "examples/plugins"
MINE = """\
from geoaft import plugins
from geoaft.geometry.dot import Dot
from geoaft.options import Options

@plugins.register("family", "mine")
class Mine(Dot):
    class Settings(Options):
        power: int = 1
"""


def plugged(project, text=MINE, **changes):
    """Write a study whose geometry is the family `mine`, and the plug-in beside it."""
    study = small_study(regimes={"toy": TOY | {"steps": 5}}, gates={"wins": gate()})
    study["methods"]["geometry"]["family"] = "mine"
    file = project.write(study | {"plugins": ["mine.py"]} | changes)
    file.with_name("mine.py").write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def trainer(file):
    return Trainer(plan_of(file).cell("toy", "geometry"), RunContext(home=file.parent))


def test_the_example_study_runs_and_passes_the_audit(project):
    project.write(read_yaml(EXAMPLES / "extended.yaml") | {"study": "small"})
    for file in EXAMPLES.glob("*.py"):
        shutil.copy(file, project.file.parent)
    freeze(project.file)
    project.run_in_process()
    assert project.gates().loc["points-better", "verdict"] == "passed"
    assert not any(finding.problems for finding in audit(project.results()))


def test_the_example_family_is_scipys_chebyshev_distance():
    from scipy.spatial.distance import cdist

    with plugins.using(EXAMPLES / "chebyshev.py"):
        family = GeometryResidual("chebyshev", heads=1, head_dim=4, dim=4).family
    u, v = torch.randn(2, 1, 1, 5, 4)
    assert family(u, v)[0, 0].detach() == pytest.approx(-cdist(u[0, 0], v[0, 0], "chebyshev"))


def test_the_protocol_holds_the_files_sha256_and_others_hold_no_such_key(project):
    freeze(plugged(project))
    protocol = json.loads(project.lock.read_text())["revisions"][0]["protocol"]
    digest = hashlib.sha256(MINE.encode()).hexdigest()
    assert protocol["plugins"] == {"mine.py": {"sha256": digest, "provides": [["family", "mine"]]}}
    plan = resolve(small_study(regimes={"toy": TOY}, gates={}, plugins=[]))
    assert "plugins" not in plan.model_dump_json() + plan.cell("toy", "lora").model_dump_json()


def test_line_ends_and_a_byte_order_mark_are_no_edit(project):
    lock = freeze(plugged(project))
    assert open_frozen(plugged(project, MINE.replace("\n", "\r\n").encode("utf-8-sig"))) == lock


def test_an_edited_plug_in_is_not_executed_until_an_amendment_shows_it(project):
    cell = freeze(plugged(project)).current.cell("toy", "geometry")
    before = cell_records()
    plugged(project, MINE + "open('executed', 'w').close()\n")
    for refused in (open_frozen, lambda file: Trainer(cell, RunContext(home=file.parent))):
        with pytest.raises(InputError, match=r"plugins: mine\.py has changed .* `geoaft amend`"):
            refused(project.file)
    assert not (project.root / "executed").exists()
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        freeze(project.file)
    lock = amend(project.file, "a fix")
    assert [change.key for change in lock.current.changes] == [("plugins", "mine.py", "sha256")]
    assert touched(lock) == {("wins", "toy")}
    after = cell_records()
    assert [pair for pair in after if after[pair] != before[pair]] == [("toy", "geometry")]


@pytest.mark.parametrize(("key", "value"), [("power", 2), ("degree", 1)])
def test_an_amendment_takes_a_plug_ins_new_default_or_option(project, key, value):
    freeze(plugged(project))
    plugged(project, MINE.replace("power: int = 1", f"{key}: int = {value}"))
    assert amend(project.file, "a fix").current.methods["geometry"].trials[0][key] == value


@pytest.mark.slow
def test_the_snakefile_the_gates_the_report_and_the_audit_execute_no_plug_in(project):
    spy = "import os\nif os.path.exists('watching'): open('executed', 'w').close()\n"
    freeze(plugged(project, MINE + spy))
    project.run_in_process()
    (project.root / "watching").touch()
    project.snakemake("--dry-run")
    jobs = "main('store', 'small') + main('gates', 'small') + main('report')"
    (project.root / "readers.py").write_text(
        f"from geoaft.workflow.jobs import main\nraise SystemExit({jobs})"
    )
    project.call("readers")
    assert "Sound." in project.call("geoaft", "audit")
    assert "add --run-plugins" in project.call("geoaft", "audit", "--replay", 24, status=1)
    assert not (project.root / "executed").exists()
    assert "Sound." in project.call("geoaft", "audit", "--replay", 24, "--run-plugins")
    assert (project.root / "executed").exists()


def test_a_pilots_workers_load_the_plug_in(project):
    plan = plan_of(plugged(project))
    assert dict(pilot_cells(plan, 1, RunContext(home=project.file.parent))).keys() == {
        ("toy", method) for method in ("base", "geometry", "lora")
    }


def test_a_name_is_known_only_to_the_study_that_lists_its_file(project):
    trainer(plugged(project))
    with pytest.raises(InputError, match="no family 'mine'"):
        plan_of(plugged(project, plugins=[]))
    with plugins.using():
        plan_of(plugged(project))
        with pytest.raises(InputError, match="no family 'mine'"):
            registry.load("family", "mine")


def test_two_studies_may_give_one_name_two_meanings(project):
    first = trainer(plugged(project))
    alone = first.run()
    second = trainer(plugged(project, MINE.replace("dot", "cosine").replace("Dot", "Cosine")))
    assert first.run() == alone != second.run()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE + "def broken(:\n", r"mine\.py: line 9: SyntaxError"),
        (MINE + "import no_such_module\n", r"mine\.py: line 9: ModuleNotFoundError: No module"),
        (MINE + "raise SystemExit(0)\n", r"mine\.py: line 9: SystemExit"),
        (MINE + "    def draw(self, _):\n        1 / 0\n", r"mine\.py: line 10: ZeroDivisionError"),
        (MINE.replace('"mine"', '"lp"'), r"mine\.py: line 5: GeoAFT already has a family 'lp'"),
        (MINE.replace('"family"', '"dataset"'), r"mine\.py: line 5: .* did you mean 'data set'"),
        (MINE.replace('"family"', '"task"'), r"mine\.py: line 5: a task must be a subclass of"),
        (MINE.replace('"family"', '"data set"'), r"mine\.py: line 5: a data set must be a func"),
        (MINE + MINE, r"mine\.py: line 13: the family 'mine' is registered twice"),
        (MINE.replace("@", "# "), r"mine\.py: registers nothing"),
        (MINE.encode("utf-16"), r"small\.yaml: plugins: .*mine\.py is not UTF-8 text"),
        (MINE.replace('"mine"', '"mien"'), r"small\.yaml: .* did you mean 'mien'"),
    ],
    ids=lambda value: value if value[:5] in ("mine\\", "small") else "",
)
def test_a_broken_plug_in_is_named_with_its_line(project, text, message):
    with pytest.raises(InputError, match=message):
        freeze(plugged(project, text))
    assert not project.lock.exists()


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (["other.py"], r"no such file as .*other\.py"),
        (["mine"], r"expected a \.py file"),
        (["/home/mine.py"], "relative to the preregistration"),
        (["mine.py", "mine.py"], "listed twice"),
        ("mine.py", "expected a list"),
    ],
)
def test_a_wrong_list_of_plug_ins_is_refused(project, listed, message):
    with pytest.raises(InputError, match=rf"small\.yaml: plugins.*{message}"):
        freeze(plugged(project, plugins=listed))
