import pytest
import torch

from geoaft import registry
from geoaft.geometry.family import build_family
from geoaft.geometry.heads import centre
from geoaft.methods.scorer import Scorer
from geoaft.tasks.streams import Stream
from geoaft.tasks.synthetic.task import Synthetic
from geoaft.tasks.synthetic.theory import LINE_POINTS, QUERIES, examine
from geoaft.training.fitting import Fits


def examined(kind, **options):
    scorer = Scorer(registry.load("method", kind).parse(options), 16, False, torch.Generator())
    for parameter in scorer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    found = examine(scorer, *torch.randn(2, 64, 1, 16, 16), torch.Generator())
    return {name: value.item() for name, value in found.items()}


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_lora_changes_the_bilinear_form_by_at_most_the_sum_of_its_ranks(rank):
    assert examined("lora", rank=rank)["change_rank"] == 2 * rank


@pytest.mark.parametrize("points", [2, 3, 17, 100])
def test_centred_l1_scores_of_points_on_a_line_have_rank_one_short_of_full(points):
    line = torch.randn(1, 1, points, 1, dtype=torch.float64)
    assert torch.linalg.matrix_rank(centre(build_family("l1", 1, 1, {})(line, line))) == points - 1


def test_the_measures_tell_apart_what_each_conventional_family_holds():
    dot, quadratic, cosine, l1 = (
        examined("geoaft", family=name, dim=4, tied=True)
        for name in ("dot", "mahalanobis", "cosine", "l1")
    )
    assert max(dot["beyond_bilinear"], dot["beyond_key_bias"], quadratic["beyond_key_bias"]) < 1e-12
    assert min(quadratic["beyond_bilinear"], cosine["beyond_key_bias"], l1["beyond_key_bias"]) > 0.1
    assert max(each["compile_error"] for each in (dot, quadratic, cosine)) < 1e-12
    assert (quadratic["compiled_width"], quadratic["change_rank"], quadratic["line_rank"]) == (
        5,
        5,
        2,
    )
    assert (l1["change_rank"], l1["line_rank"]) == (QUERIES, LINE_POINTS - 1)
    assert "compile_error" not in l1


def test_values_of_a_quarter_width_carry_about_their_share_of_a_change():
    found = examined("geoaft", family="l1", dim="full")
    assert found["value_share"] == pytest.approx(4 / 15, abs=0.06)  # rows of a change sum to 0
    assert 0.1 < found["beyond_values"] < 1
    assert set(examined("base").values()) == {0}


@pytest.mark.parametrize("name", registry.REGISTRY["family"])
def test_every_family_can_teach_and_learns_from_itself(name):
    task = Synthetic.parse(
        {"teacher": {"family": name, "dim": 3}, "head_dim": 4, "train_sequences": 32}
    )
    method = registry.load("method", "geoaft").parse({"family": name, "dim": 3, "lr": 0.05})
    fits = Fits(task.problem([Stream("r", seed) for seed in range(3)]), [method] * 3, 150)
    fits.train()
    assert fits.score(fits.problem.validation).metrics["recovery"].max() > 0.85


def test_only_separate_heads_can_follow_a_teacher_that_varies_by_head():
    def recovery(teacher_shares, student_shares):
        teacher = {"family": "squared_l2", "dim": 2, "share_heads": teacher_shares}
        task = Synthetic.parse(
            {"teacher": teacher, "heads": 3, "head_dim": 8, "train_sequences": 32}
        )
        method = registry.load("method", "geoaft").parse(
            teacher | {"share_heads": student_shares, "lr": 0.05}
        )
        fits = Fits(task.problem([Stream("r", 0), Stream("r", 1)]), [method] * 2, 200)
        fits.train()
        return fits.score(fits.problem.validation).metrics["recovery"]

    assert min(recovery(True, True).min(), recovery(False, False).min()) > 0.95
    assert recovery(False, True).max() < 0.7
