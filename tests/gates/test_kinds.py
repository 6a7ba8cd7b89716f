import numpy as np
import pytest

from geoaft.errors import InputError
from geoaft.gates.kinds import kinds_of_change, nearest_kind
from geoaft.gates.statistics import redrawn
from geoaft.workflow.auditing import Replay, audit_all
from tests.projects import TOY, gate, small_study

BEHIND, MATCHES, UNCLEAR = (redrawn(lead + np.linspace(-0.01, 0.01, 20)) for lead in (0.3, 0, 0.02))


@pytest.mark.parametrize(
    ("cheap", "dear", "kind"),
    [
        ([BEHIND], [BEHIND, BEHIND], "not matched"),
        ([BEHIND, BEHIND], [BEHIND, MATCHES], "economical"),
        ([BEHIND, MATCHES], [MATCHES], "matched"),
        ([BEHIND], [UNCLEAR], None),
        ([UNCLEAR], [MATCHES], None),
        ([], [MATCHES], None),  # no smaller budget was tried
    ],
)
def test_a_ladder_gives_the_kind_that_all_its_rungs_support(cheap, dear, kind):
    p, nearest = nearest_kind(cheap, dear, 0.02)
    assert (nearest if p < 0.05 else None) == kind


def kinds_study():
    study = small_study(map=None, gates={}, seeds={"search": [100], "final": [*range(12)]})
    study["methods"]["bias"] = {"kind": "containment", "rank": "full", "grid": {"lr": [0.03, 0.1]}}
    study["methods"]["unused"] = study["methods"]["lora"]
    study["regimes"] = {"toy": TOY | {"theory": True, "methods": ["geometry", "lora", "bias"]}}
    study["kinds"] = {
        "methods": ["geometry"],
        "margin": 0.02,
        "against": {
            "bilinear": {"methods": ["lora"], "exact": "beyond_bilinear"},
            "compiled": {"exact": "compile_error"},
            "key bias": {"methods": ["bias"], "exact": "beyond_key_bias"},
        },
    }
    return study


def test_kinds_come_from_the_store_and_follow_it(project):
    def kinds():
        results = project.results()
        return {k.against: k.kind for k in kinds_of_change(results.lock.current, results.store)}

    project.freeze(kinds_study())
    project.draws_figures = True
    project.run_in_process()
    assert "unused" not in set(project.results().store.rows["method"])
    assert not any(finding.problems for finding in audit_all([], Replay(3)))
    assert kinds() == {"bilinear": "not matched", "compiled": "exact", "key bias": "exact"}
    assert ">not matched</b>" in project.pages()

    def changed(rows):
        values = rows["value"].mask(rows["metric"] == "compile_error", 1e-6)
        return rows.assign(value=values + rows.eval("method == 'lora' and metric == 'recovery'"))

    project.forge(changed)
    assert kinds() == {"bilinear": "matched", "compiled": "not exact", "key bias": "exact"}
    assert ">not matched</b>" not in project.pages()


def test_a_claim_on_a_method_that_does_not_run_there_is_refused(project):
    with pytest.raises(InputError, match=r"gates\.g: 'unused' does not run in 'toy'"):
        project.freeze(kinds_study() | {"gates": {"g": gate(comparators=["unused"])}})
    study = kinds_study()
    del study["regimes"]["toy"]["theory"]
    with pytest.raises(InputError, match=r"regimes\.toy: .*theory: true"):
        project.freeze(study)
