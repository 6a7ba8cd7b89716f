"""GeoAFT as someone without the repository has it."""

import os
import subprocess
import sys
import zipfile

import pytest

from benchmarks.common import REPOSITORY
from geoaft.errors import InputError
from geoaft.workflow.installed import make_study_folder

pytestmark = pytest.mark.slow


def python(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_wheel_alone_makes_a_starter_study_that_runs_and_passes_the_audit(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=REPOSITORY)
    site, folder = tmp_path / "site packages", tmp_path / "my study"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)

    def call(*arguments, cwd=folder):
        return python(*arguments, cwd=cwd, PYTHONPATH=str(site))

    where = "from geoaft.workflow.installed import SNAKEFILE; print(SNAKEFILE)"
    assert call("-c", where, cwd=tmp_path).startswith(str(site))
    call("-m", "geoaft", "init", folder, cwd=tmp_path)
    assert (folder / "profiles/slurm/config.yaml").is_file()
    assert "Warning" not in call("-m", "geoaft", "freeze", "preregistration/starter.yaml")
    assert "starter (this run): gates 1 passed" in call("-m", "snakemake", "--cores", 2)
    assert (folder / "reports/index.html").is_file()
    assert call("-m", "geoaft", "audit").endswith("Sound.\n")


@pytest.mark.parametrize("name", ["Snakefile", "profiles", "profiles/slurm/config.yaml"])
def test_init_writes_nothing_if_one_file_is_in_the_way(tmp_path, name):
    (mine := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match=f"{name}: already exists"):
        make_study_folder(tmp_path)
    assert {p: p.read_text() for p in tmp_path.rglob("*") if p.is_file()} == {mine: "mine"}
