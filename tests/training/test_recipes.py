"""The recipe, the choice of checkpoints and trials, curves, and resuming."""

import pytest
import torch
import transformers as hf

from geoaft.errors import InputError
from geoaft.protocol.resolve import resolve
from geoaft.run_context import RunContext
from geoaft.tasks.recipe import Recipe
from geoaft.tasks.synthetic.task import Synthetic
from geoaft.training import loop, progress
from geoaft.training.cell import Fit, Trainer
from geoaft.training.checkpoints import Checkpoints
from geoaft.training.fitting import Fits
from geoaft.training.pilot import pilot_cell
from geoaft.workflow.piloting import edges, proposed_grids, rates_around
from tests.projects import TOY, small_study
from tests.tasks.own import TEXTS, write_home

PAPER = {"warmup": 0.2, "schedule": "linear", "weight_decay": 0.5, "clip": 0.05, "accumulate": 2}


def plan(regime=TOY, rates=(0.01, 0.1), context=None, **search):
    methods = {"m": {"kind": "geoaft", "family": "lp", "dim": 2, "grid": {"lr": list(rates)}}}
    study = small_study(regimes={"r": regime}, methods=methods, gates={}, map=None)
    study["seeds"]["final"] = [0, 1, 2]
    return resolve(study | {"search": {"trials": len(rates)} | search}, context)


def trainer(*arguments, **options):
    return Trainer(plan(*arguments, **options).cell("r", "m"), options.get("context"))


def values(found, phase, metric):
    return {(m.trial, m.seed): m.value for m in found if (m.phase, m.metric) == (phase, metric)}


@pytest.mark.parametrize("schedule", ["linear", "cosine", "constant"])
def test_a_schedule_is_that_of_transformers(schedule):
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    name = "constant_with_warmup" if schedule == "constant" else schedule
    (theirs,) = hf.get_scheduler(name, optimiser, 3, 25).lr_lambdas
    ours = Recipe(warmup=0.1, schedule=schedule)
    assert [ours.rate_at(n, 25) for n in range(25)] == pytest.approx([*map(theirs, range(25))])


def test_a_stack_follows_the_recipe_as_each_fit_does_under_torchs_adamw():
    cell = trainer(TOY | {"steps": 12, "training": PAPER})
    batch = [Fit(0, 0), Fit(1, 1)]
    stacked = cell.untrained(batch)
    losses = torch.stack(list(stacked.stepping()))
    for number, fit in enumerate(batch):
        one = cell.untrained([fit])
        alone = Fits(one.problem, one.methods, one.steps, one.recipe, seed=0)
        torch.testing.assert_close(torch.cat(list(alone.stepping())), losses[:, number])
        torch.testing.assert_close(alone.weights(), stacked.weights(number), rtol=1e-3, atol=1e-4)


def test_accumulating_two_batches_is_one_batch_of_twice_the_size():
    sizes = ({"batch_size": 4, "training": {"accumulate": 2}}, {"batch_size": 8})
    found = (trainer(TOY | size).run() for size in sizes)
    halves, wholes = (values(each, "final", "recovery") for each in found)
    assert halves == pytest.approx(wholes, abs=1e-3)


def test_epochs_become_steps_and_may_not_stand_beside_them():
    regime = {k: v for k, v in TOY.items() if k != "steps"}
    regime["training"] = {"epochs": 3, "accumulate": 2}
    assert plan(regime).regimes["r"].setting.options["steps"] == 3 * (32 // 8) // 2
    with pytest.raises(InputError, match=r"regimes\.r\.steps: `training\.epochs` sets the length"):
        plan(regime | {"steps": 5})


@pytest.mark.parametrize(
    ("regime", "search", "message"),
    [
        (TOY | {"metric": "mcc"}, {}, r"regimes\.r\.metric: no synthetic metric 'mcc'"),
        (TOY, {"metric": "log_loss"}, r"search\.metric: no metric of r 'log_loss'"),
        (TOY | {"training": {"dropout": True}}, {}, r"training\.dropout: this task has no"),
    ],
)
def test_what_the_task_lacks_is_refused_by_name(regime, search, message):
    with pytest.raises(InputError, match=message):
        plan(regime, **search)


def test_keeping_the_best_gives_each_fit_the_top_of_its_own_validation_curve():
    jumpy = {"keep": "best", "schedule": "constant", "evaluations": 12}
    cell = trainer(TOY | {"training": jumpy}, rates=(0.5, 1.0))
    kept = values(cell.run(), "search", "recovery")
    curves = {fit: [] for fit in kept}
    for point in cell.curves:
        if point.metric == "recovery":
            curves[point.trial, point.seed].append(point.value)
    assert kept == pytest.approx({fit: max(curve) for fit, curve in curves.items()})
    assert any(max(curve) > curve[-1] for curve in curves.values())
    assert {point.split for point in cell.curves} == {"train", "validation"}


def test_each_seed_chooses_on_its_own_validation_and_only_that_fit_sees_test(monkeypatch):
    tested, test_split = [], Synthetic.test_split
    monkeypatch.setattr(
        Synthetic, "test_split", lambda t, p: tested.extend(p.streams) or test_split(t, p)
    )
    cell = trainer(rates=(0.1, 0.11, 0.3))
    found = cell.run()
    searched, final = (values(found, phase, "recovery") for phase in ("search", "final"))
    best = [(max(range(3), key=lambda trial: searched[trial, seed]), seed) for seed in range(3)]
    assert list(final) == best
    assert len({trial for trial, _ in best}) > 1
    assert [stream.seed for stream in tested] == [0, 1, 2]
    for (trial, seed), score in final.items():
        alone = values(cell.final(trial, [seed]), "final", "recovery")
        assert alone[trial, seed] == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("stacked", [True, False])
def test_a_job_that_is_killed_in_mid_fit_resumes_to_the_same_bits(tmp_path, monkeypatch, stacked):
    regime = TOY | {"steps": 6, "training": PAPER | {"keep": "best"}}
    if not stacked:  # with the model's dropout, as by default
        write_home(tmp_path)
        regime = {"task": "classification", "data": TEXTS, "model": "bert", "steps": 6}
        regime["max_tokens"] = 16
    context = RunContext(tmp_path, tmp_path / "cache")
    cell = plan(regime, context=context).cell("r", "m")
    whole = Trainer(cell, context)
    expected = whole.run()
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    steps, found = [], None

    def die_every_fourth_step(*_):
        steps.append(None)
        if len(steps) % 4 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "advance", die_every_fourth_step)
    while found is None:
        resumed = Trainer(cell, context)
        resumed.checkpoints = Checkpoints(tmp_path / "unfinished")
        try:
            found = resumed.run()
        except KeyboardInterrupt:
            continue
    assert (found, resumed.curves) == (expected, whole.curves)
    assert len(steps) == 6 * (1 if stacked else 6)  # no step was taken twice


def test_a_long_job_says_its_loss_and_the_time_left(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    lines = []
    Trainer(plan().cell("r", "m"), progress=lines.append).run()
    assert lines[29].startswith("m in r: 50% trained, loss 1.")
    assert lines[-1].endswith("about 0:00:00 left")


def test_a_pilot_looks_past_the_edge_of_its_grid_until_the_best_rate_is_inside():
    piloted = pilot_cell(plan(rates=(0.003, 0.01)).cell("r", "m"), RunContext())
    assert piloted.trial == 1
    proposed = plan(rates=rates_around(piloted.best_rate, piloted.best_rate, 3))
    assert pilot_cell(proposed.cell("r", "m"), RunContext()).trial == 1


@pytest.mark.parametrize(
    ("scores", "at_edge", "best_rate"),
    [
        ([[2, 2], [2, 2], [1, 1]], [], 0.01),
        ([[0.1, 0.2], [0.3, 0], [0, 0]], [], 0.01),  # as floats, 0.1 + 0.2 > 0.3
        ([[2, 2], [1, 1], [2, 2], [0, 0]], ["lr"], 0.001),
    ],
    ids=["inner tie", "inner tie but for round-off", "both edges tie"],
)
def test_a_rate_that_ties_with_an_inner_one_is_not_at_the_edge(
    monkeypatch, scores, at_edge, best_rate
):
    def made_up(_, searched):
        return {m.trial: scores[m.trial] for m in searched}

    monkeypatch.setattr(Trainer, "trial_scores", made_up)
    study = plan(TOY | {"steps": 1}, rates=(0.001, 0.01, 0.1))
    piloted = pilot_cell(study.cell("r", "m"), RunContext())
    assert (piloted.trial, edges(study, "m", piloted), piloted.best_rate) == (0, at_edge, best_rate)
    ((_, _, proposal),) = proposed_grids(study, {("r", "m"): piloted})
    assert (proposal == "the present one") == (not at_edge)


@pytest.mark.parametrize("count", [3, 4, 7])
def test_a_proposed_grid_holds_every_regimes_best_rate_inside(count):
    for low, high in ((0.01, 0.01), (0.0003, 0.1)):
        rates = rates_around(low, high, count)
        assert len(set(rates)) == count
        assert rates[0] < low <= high < rates[-1]
