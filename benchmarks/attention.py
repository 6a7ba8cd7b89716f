"""`geoaft.attention`, forward + backward, against its peers. It uses a GPU if there is one.

    python -m benchmarks.attention [lp] [dot] [families] [router] [--threads 1]

Every input and parameter gets a gradient, on both sides.
"""

import argparse
from copy import deepcopy
from functools import partial

import torch
import torch.nn.functional as F

import geoaft
from benchmarks.common import keep_freed_memory, print_header, print_machine, print_row, race
from geoaft.methods.router import BANK, Router
from geoaft.registry import REGISTRY
from geoaft.training.probe import peak_bytes

CUDA = torch.cuda.is_available()
DEVICE, DTYPE = ("cuda", torch.bfloat16) if CUDA else ("cpu", torch.float32)
WIDTH, DIGITS = 64, 2 if CUDA else 1


def unrolled(u, v, p):
    powers = 0
    for r in range(u.shape[-1]):
        gap = (u[..., r, None] - v[..., None, :, r]).abs()
        powers = powers + (p * gap.clamp(min=1e-20).log()).exp()
    return (powers.log() / p).exp()


def broadcast(u, v, p):
    gaps = (u.unsqueeze(3) - v.unsqueeze(2)).abs().clamp(min=1e-20)
    return ((p.unsqueeze(-1) * gaps.log()).exp().sum(-1).log() / p).exp()


def lp_peer(distance, q, k, values, residual):
    u = q.float() @ residual.query_projection.mT
    v = k.float() @ residual.key_projection.mT
    p, weight = (x.view(-1, 1, 1) for x in (residual.family.log_p.exp(), residual.gate))
    scores = q @ k.mT * WIDTH**-0.5 - weight * distance(u, v, p)
    return scores.softmax(-1).to(values.dtype) @ values


def sdpa(q, k, v, residual):
    return F.scaled_dot_product_attention(q, k, v)


def problem(family, tokens, m):
    """Short sequences come in batches, as in training. The longest leave the peer room."""
    batch, heads = max(1, (8192 if CUDA else 512) // tokens), 12 if CUDA or tokens < 4096 else 2
    residual = geoaft.GeometryResidual(family, heads, WIDTH, m).to(DEVICE)
    residual.gate.data.fill_(0.5)
    shape = (batch, heads, tokens, WIDTH)
    *inputs, weights = (torch.randn(shape, device=DEVICE, dtype=DTYPE) for _ in range(4))
    inputs = [x.requires_grad_() for x in inputs]

    def step(function):
        out = function(*inputs, residual)
        wanted = inputs if function is sdpa else [*inputs, *residual.parameters()]
        return out.detach(), *torch.autograd.grad(out, wanted, weights)

    return f"{batch} × {heads} × {tokens}", step


def timed(work, *limits):
    """A GPU gets ten steps before the host waits, since training does not wait after each."""

    def burst(step):
        for _ in range(10):
            step()
        torch.cuda.synchronize()

    if not CUDA:
        return race(work, *limits)
    ms = race({name: partial(burst, step) for name, step in work.items()}, 0.2)
    return {name: each / 10 for name, each in ms.items()}


def peak(work):
    return f"{peak_bytes(work, DEVICE) / 2**20:,.0f}"


def check_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours - theirs).float().norm() / theirs.float().norm()
        assert error < (5e-2 if CUDA else 1e-3), error


def lp():
    print_header(
        "Batch × heads × tokens",
        "m",
        "GeoAFT, ms",
        "Best `torch.compile`, ms",
        "Ratio",
        "SDPA, ms",
        "Peak MiB: GeoAFT",
        "`torch.compile`",
    )
    for tokens, m in ((32, 8), (128, 8), (512, 4), (512, 8), (512, 16), (1024, 8), (4096, 8)):
        torch.compiler.reset()
        size, step = problem("lp", tokens, m)
        forms = (
            (unrolled, broadcast) if tokens <= 512 else (unrolled,)
        )  # the other needs m × the memory
        peers = {f: torch.compile(partial(lp_peer, f), dynamic=False) for f in forms}
        for peer in peers.values():
            check_equal(step(geoaft.attention), step(peer))
        functions = peers | {"ours": geoaft.attention, "sdpa": sdpa}
        ms = timed({name: partial(step, f) for name, f in functions.items()}, 1.0, 3)
        best = min(forms, key=ms.get)
        print_row(
            size,
            m,
            f"{ms['ours']:,.{DIGITS}f}",
            f"{ms[best]:,.{DIGITS}f} ({best.__name__})",
            f"{ms[best] / ms['ours']:.1f}×",
            f"{ms['sdpa']:,.{DIGITS}f}",
            *(peak(partial(step, functions[name])) for name in ("ours", best)),
        )


def plain(q, k, v, residual):
    term = residual.unit_scores(q.float(), k.float()) * residual.gate.view(-1, 1, 1)
    return (q @ k.mT * WIDTH**-0.5 + term).softmax(-1).to(v.dtype) @ v


def against_sdpa(families, sizes):
    print_header(
        "Batch × heads × tokens", "m", "SDPA, ms (peak MiB)", *(f"`{name}`" for name in families)
    )
    for tokens, m in sizes:
        work = {}
        for family in families:
            size, step = problem(family, tokens, m)
            if tokens <= 512:
                check_equal(step(geoaft.attention), step(plain))
            work |= {family: partial(step, geoaft.attention), "sdpa": partial(step, sdpa)}
        ms = timed(work, 0.5, 5 if tokens < 4096 else 3)
        cells = (f"{ms[name] / ms['sdpa']:.2f}× ({peak(work[name])})" for name in families)
        print_row(size, m, f"{ms['sdpa']:,.{DIGITS}f} ({peak(work['sdpa'])})", *cells)


def dot():
    sizes = ((32, 8), (128, 8), (512, 4), (512, 8), (512, 16), (1024, 8), (4096, 8))
    against_sdpa(("dot", "cosine", "squared_l2", "mahalanobis"), sizes)


def families():
    timed = ("lp", "dot", "cosine", "squared_l2", "mahalanobis")
    against_sdpa([name for name in REGISTRY["family"] if name not in timed], ((128, 8), (1024, 8)))


@torch.no_grad()
def router():
    """Inference only, since a compiled router no longer trains."""
    print_header("Compiled to", "Router, ms", "Compiled, ms", "Saving", "SDPA, ms")
    q, k, v = torch.randn(3, 1, 12, 512, WIDTH, device=DEVICE, dtype=DTYPE)
    mixed = Router().term(12, WIDTH, torch.Generator()).to(DEVICE)

    def run(function, term):
        return function(q, k, v, term)[0, 0, 0, 0].item()  # reading a value waits for a GPU

    choices = {f"`{name}`": torch.tensor(n) for n, name in enumerate(BANK)}
    for name, choice in (choices | {"each in some heads": torch.arange(12) % len(BANK)}).items():
        (compiled := deepcopy(mixed)).choice.copy_(choice)
        work = {
            "mixed": (geoaft.attention, mixed),
            "one": (geoaft.attention, compiled),
            "sdpa": (sdpa, None),
        }
        ms = race({key: partial(run, *call) for key, call in work.items()}, 0.3)
        times = (f"{ms[key]:,.0f}" for key in ("mixed", "one"))
        print_row(name, *times, f"{ms['mixed'] / ms['one']:.1f}×", f"{ms['sdpa']:,.0f}")


def main():
    tables = {"lp": lp, "dot": dot, "families": families, "router": router}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    keep_freed_memory()
    print_machine()
    print(torch.cuda.get_device_name() if CUDA else f"threads: {arguments.threads}", DTYPE)
    for name in arguments.tables:
        tables[name]()


if __name__ == "__main__":
    main()
