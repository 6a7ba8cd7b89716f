"""The peer for a synthetic study: each fit alone, in ordinary eager PyTorch.

Only data, batch order and starting weights come from GeoAFT. The formulas and the loop are
written again here, as lean as a hand-written script, so agreeing results check both sides.
"""

from functools import lru_cache
from itertools import islice
from statistics import fmean

import torch
import torch.nn.functional as F

from geoaft import registry
from geoaft.tasks.streams import Stream, batch_orders


def geometry(w, family, u, v):
    if family == "dot":
        return u @ v.mT
    if family == "l1":
        return -torch.cdist(u, v, p=1)
    if family == "mahalanobis":
        u, v = F.linear(u, w["term.family.factor"]), F.linear(v, w["term.family.factor"])
    if family in ("mahalanobis", "squared_l2"):
        return 2 * u @ v.mT - v.square().sum(-1).unsqueeze(1)
    delta = u.unsqueeze(2) - v.unsqueeze(1)
    if family == "lp":
        p = w["term.family.log_p"].exp()
        return -(delta.abs().clamp(min=1e-12).log() * p).exp().sum(-1).pow(1 / p)
    if family == "rational_quadratic":
        a, length = w["term.family.log_a"].exp(), w["term.family.log_length"].exp()
        return (1 + delta.square().sum(-1) / (2 * a * length**2)).pow(-a)
    features = torch.broadcast_tensors(u.unsqueeze(2), v.unsqueeze(1))
    if family == "rich":
        features = (*features, delta.abs(), features[0] * features[1])
    hidden = F.linear(torch.cat(features, -1), w["term.family.hidden"], w["term.family.bias"][:, 0])
    return F.silu(hidden) @ w["term.family.output"][0]


def scores(w, options, q, k):
    if "query_update.weight" in w:
        q, k = q + F.linear(q, w["query_update.weight"]), k + F.linear(k, w["key_update.weight"])
    if "query_update.up" in w:
        q = q + F.linear(F.linear(q, w["query_update.down"]), w["query_update.up"])
        k = k + F.linear(F.linear(k, w["key_update.down"]), w["key_update.up"])
    base = q @ k.mT * q.shape[-1] ** -0.5
    if "term.bilinear" in w:
        bias = (F.linear(k, w["term.quadratic"]) * k).sum(-1).unsqueeze(1)
        return base + w["term.scale"] * (F.linear(q, w["term.bilinear"]) @ k.mT + bias)
    if "term.gate" not in w:
        return base
    gate = w["term.gate"]
    gate = gate if options.get("signed_gate") else torch.where(gate >= 0, gate, -gate)
    if "term.bias_factor" in w:
        u, v = F.linear(q, w["term.query_factor"]), F.linear(k, w["term.key_factor"])
        bias = F.linear(k, w["term.bias_factor"]).square().sum(-1).unsqueeze(1)
        return base + w["term.scale"] * (u @ v.mT - gate * bias)
    u = F.linear(q, w["term.query_projection"])
    v = F.linear(k, w.get("term.key_projection", w["term.query_projection"]))
    family = options.get("family") or options.get("features") or "dot"
    return base + gate * w["term.scale"] * geometry(w, family, u, v)


@lru_cache(maxsize=32)
def draw(task, stream):
    problem = task.problem([stream])
    return problem, task.test_split(problem)


def fit(task, method, stream, final):
    """One fit's recovery, on test if it is final and otherwise on validation."""
    problem, test = draw(task, stream)
    model, options = problem.model(method, 0), method.model_dump()
    w = {name: tensor[0].clone() for name, tensor in model.state_dict().items()}
    trained = [w[name].requires_grad_() for name, _ in model.named_parameters()]
    log_p = (
        w["term.family.log_p"] if "term.family.log_p" in dict(model.named_parameters()) else None
    )
    q, k, target = (tensor[:, 0] for tensor in problem.train)
    if trained:
        groups = [{"params": [t for t in trained if t is not log_p]}]
        groups += [] if log_p is None else [{"params": [log_p]}]
        optimiser = torch.optim.Adam(groups, fused=True)
        orders = islice(batch_orders([stream], len(q), task.batch_size), task.steps)
        rates = method.lr * (1 + torch.cos(torch.arange(task.steps) * torch.pi / task.steps)) / 2
        for step, (rate, (rows,)) in enumerate(zip(rates.tolist(), orders, strict=True)):
            for number, group in enumerate(optimiser.param_groups):
                group["lr"] = 0.0 if number and step < options["hold_p"] * task.steps else rate
            logits = scores(w, options, q[rows], k[rows])
            optimiser.zero_grad()
            F.cross_entropy(logits.flatten(0, 1), target[rows].flatten(0, 1)).backward()
            optimiser.step()
            if log_p is not None:
                log_p.data.clamp_(0, 2.0794415)
    q, k, target = (tensor[:, 0] for tensor in (test if final else problem.validation))
    with torch.no_grad():
        ours, base = (
            F.kl_div(
                scores(weights, options, q, k).double().log_softmax(-1),
                target.double(),
                reduction="sum",
            )
            for weights in (w, {})
        )
    return float((1 - ours / base).nan_to_num(0))


def run_cell(cell):
    """The mean final recovery of the trial that does best on validation."""
    torch.set_num_threads(1)
    task = registry.load("task", cell.setting.task).parse(cell.setting.options)
    trials = [registry.load("method", cell.grid.kind).parse(each) for each in cell.grid.trials]

    def mean(method, seeds, final):
        return fmean(fit(task, method, Stream(cell.setting.stem, seed), final) for seed in seeds)

    if task.trainable_parameters(trials[0]):
        trials = [max(trials, key=lambda method: mean(method, cell.search_seeds, False))]
    return mean(trials[0], cell.final_seeds, True)
