"""What the rules ask a cluster for, and a run on a real one."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import assert_same_bits


@pytest.mark.slurm
def test_slurm_gives_the_metrics_of_a_local_run_bit_for_bit(finished):
    expected = finished.quality()
    shutil.rmtree(finished.root / "results")
    snakemake = (
        f"{sys.executable} -m snakemake --profile profiles/slurm --slurm-no-account"
        " --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2"
    )
    queue = "squeue --states all --format 'ran: %T %C %m %l'"
    script = Path(__file__).with_name("with_slurm.sh")
    done = subprocess.run(
        [script, "bash", "-c", f"{snakemake} 2>&1 && {queue}"],
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    jobs = re.findall(r"ran: COMPLETED 1 (\d+)M ([\d:]+)", done.stdout)
    assert len(jobs) == 6 + 4  # the cells; prepare, costs, store and gates
    assert_same_bits(finished.quality(), expected)
    assert finished.call("geoaft", "audit").endswith("Sound.\n")
