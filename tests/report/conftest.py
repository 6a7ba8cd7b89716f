import shutil

import pytest
from filelock import FileLock

from benchmarks.common import REPOSITORY, copy_workflow
from geoaft.report.page import write_report
from geoaft.report.programme import MARKER
from geoaft.store import layout
from tests.projects import Project
from tests.report.made_up import LONG, NASTY, gate, make, register


def _copy_published(root):
    shutil.copytree(REPOSITORY / layout.PUBLISHED, root / layout.PUBLISHED)
    (root / MARKER).parent.mkdir()
    shutil.copy(REPOSITORY / MARKER, root / MARKER)
    return root


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """What a fresh clone has of the project's own evidence."""
    return _copy_published(tmp_path_factory.mktemp("clone"))


@pytest.fixture(scope="session")
def clone(tmp_path_factory, worker_id):
    """The project's own report, rendered as in a fresh clone, once for all the workers."""
    own = tmp_path_factory.getbasetemp()
    root = (own if worker_id == "master" else own.parent) / "rendered"
    with FileLock(f"{root}.lock"):
        if not (root / layout.REPORT).exists():
            copy_workflow(_copy_published(root))
            assert "training" not in Project(root).snakemake("report", cores=1)
    return root


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """The report of a user's study, with hostile and very long names."""
    root = tmp_path_factory.mktemp("awkward")
    kinds = {"base": "base", NASTY: "geoaft", LONG: "lora", "[a]*\\b": "lora", "日本語": "mine"}
    task = {"task": "classification", "data": {"path": "<b>.csv"}, "layers": 1}
    task |= {"facts": {"hashes": {"<b>.csv": "0123456789abcdef"}, "overlaps": 3}}
    task["facts"] |= {"columns": ["age", "<i>"], "piloted": 7}
    regimes = {
        "@a/../b": task
        | {"sweep": {"model": [None, f"org/{LONG}"], "precision": ["bf16", "int4"]}},
        LONG: {"task": "language_model", "data": "wikitext2", "metrics": ["loss"]},
    }
    claim = {"method": NASTY, "comparators": [LONG, "base"]}
    make(
        root / "results/identifiability",
        lambda regime, method: 0.5 + 0.2 * (method == NASTY),
        regimes,
        methods={name: {"kind": kind} for name, kind in kinds.items()},
        question="<img src=x onerror=alert(1)> & $x$?",
        map={"method": NASTY, "comparators": sorted(kinds.keys() - {NASTY}), "margin": 0.02},
        gates={
            NASTY: gate(regime="@a/../b", **claim),
            LONG: gate(regime=LONG, metric="loss", **claim),
        },
    )
    register(root / "preregistration/later.lock", "later", {"texts": task}, gates={"g": gate()})
    write_report(root)
    return root
