"""What `geoaft init --template` writes."""

import subprocess
import sys

import pytest

from geoaft.workflow.installed import STARTER, make_study_folder
from tests.projects import Project


@pytest.mark.parametrize(
    "template",
    [
        pytest.param("external", marks=pytest.mark.slow),
        pytest.param("imported", marks=pytest.mark.slow),
        pytest.param("text", marks=pytest.mark.real),
    ],
)
def test_a_template_runs_as_it_stands_to_an_audited_verdict(tmp_path, template):
    make_study_folder(tmp_path, template)
    project = Project(tmp_path)
    project.call("geoaft", "freeze", STARTER)
    assert "starter (this run): gates 1 " in project.snakemake()
    assert "Sound." in project.call("geoaft", "audit", "--replay", 1, "--run-plugins")


@pytest.mark.slow
def test_a_job_from_outside_loads_no_torch():
    modules = "workflow.jobs workflow.running workflow.collecting runners.external runners.imported"
    imports = ", ".join(f"geoaft.{name}" for name in modules.split())
    code = f"import sys, {imports}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
