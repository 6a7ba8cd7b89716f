"""`geoaft.attention`, forward + backward, against its peers. It uses a GPU if there is one.

    python -m benchmarks.attention [lp] [families] [conditions] [first-call] [router] [--threads 1]

Every input and parameter gets a gradient, on both sides.
"""

import argparse
import os
import subprocess
import sys
from copy import deepcopy
from functools import partial
from tempfile import TemporaryDirectory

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
    u, w = residual.project(q.float(), k.float())
    term = residual.family.score_formula().plain(u, w) * residual.gate.view(-1, 1, 1)
    return (q @ k.mT * WIDTH**-0.5 + term).softmax(-1).to(v.dtype) @ v


def families():
    """Time over SDPA's, with peak MiB."""
    names, sizes = sorted(REGISTRY["family"]), ((32, 8), (128, 8), (512, 16), (1024, 8))
    sizes += ((4096, 8),) * CUDA
    columns = {}
    for tokens, m in sizes:
        work = {}
        for family in names:
            size, step = problem(family, tokens, m)
            if tokens <= 128:
                check_equal(step(geoaft.attention), step(plain))
            work |= {family: partial(step, geoaft.attention), "sdpa": partial(step, sdpa)}
        ms = timed(work, 0.3)
        cells = [f"{ms[name] / ms['sdpa']:.2f}× ({peak(work[name])})" for name in names]
        columns[f"{size}, m = {m}"] = [
            f"{ms['sdpa']:,.{DIGITS}f} ms ({peak(work['sdpa'])})",
            *cells,
        ]
    print_header("Batch × heads × tokens", *columns)
    for row in zip(["SDPA", *(f"`{name}`" for name in names)], *columns.values(), strict=True):
        print_row(*row)


def condition(batch, heads, queries, keys, width, key_heads=None, dtype=DTYPE, **rules):
    """A function from a family, or None for SDPA, to a step. A lone query takes no gradient."""
    shapes = ((heads, queries), *[(key_heads or heads, keys)] * 2)
    inputs = [  # laid out as a model's projections give them, or as its cache holds them
        torch.randn(batch, tokens, count, width, device=DEVICE, dtype=dtype).transpose(1, 2)
        for count, tokens in shapes
    ]
    inputs = [x.contiguous() if queries == 1 else x.requires_grad_() for x in inputs]
    if rules.pop("padded", False):
        lengths = torch.linspace(keys / 2, keys, batch, device=DEVICE).view(-1, 1, 1, 1)
        rules["mask"] = torch.arange(keys, device=DEVICE) < lengths

    def step(residual):
        with torch.set_grad_enabled(queries > 1):
            if residual is None:
                given = (rules.get("mask"), rules.get("dropout", 0.0), "is_causal" in rules)
                out = F.scaled_dot_product_attention(*inputs, *given, enable_gqa=bool(key_heads))
            else:
                out = geoaft.attention(*inputs, residual, **rules)
        if queries > 1:
            learned = residual.parameters() if residual else ()
            torch.autograd.grad(out, [*inputs, *learned], out.detach())

    def for_family(family):
        if family is None:
            return partial(step, None)
        residual = geoaft.GeometryResidual(family, heads, width, 6).to(DEVICE)
        residual.gate.data.fill_(0.5)
        return partial(step, residual)

    return for_family


def conditions():
    """Time over that of SDPA under the same conditions, at m = 6."""
    names, usual = ("dot", "lp", "hyperbolic", "mixed_curvature"), (3, 5, 389, 389, 48)
    cases = {
        "No mask": condition(*usual),
        "Causal": condition(*usual, is_causal=True),
        "A quarter of the keys are padding": condition(*usual, padded=True),
        "Dropout": condition(*usual, dropout=0.1),
        "Causal, and one head of keys": condition(*usual, key_heads=1, is_causal=True),
        "bfloat16": condition(*usual, dtype=torch.bfloat16),
        "One query, 100 cached keys": condition(1, 9, 1, 100, 64, key_heads=3),
        "One query, 2,000 cached keys": condition(1, 9, 1, 2000, 64, key_heads=3),
    }
    print_header("Conditions", "SDPA, ms", *(f"`{name}`" for name in names))
    for title, for_family in cases.items():
        ms = timed({name: for_family(name) for name in (None, *names)}, 0.3)
        print_row(title, f"{ms[None]:.2f}", *(f"{ms[name] / ms[None]:.2f}×" for name in names))


FIRST_CALL = """
import sys, time, torch
from geoaft import GeometryResidual, attention
device, threads = sys.argv[2], int(sys.argv[3])
torch.set_num_threads(threads)
q = torch.randn(4, 12, 128, 64, device=device, requires_grad=True)
residual, start = GeometryResidual(sys.argv[1], 12, 64).to(device), time.perf_counter()
attention(q, q, q, residual).sum().backward()
q.grad.sum().item()
print(f"{time.perf_counter() - start:.1f} s")
"""


def first_call():
    """Forward and backward in a new process, with an empty cache and then with a full one."""
    print_header("Family", "Threads", "First ever", "First in a later process")
    for family, threads in (("lp", 1), ("lp", 2), ("mixed_curvature", 2)):
        with TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_CALL, family, DEVICE, str(threads)]
            folders = dict.fromkeys(("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"), cache)
            run = partial(subprocess.check_output, command, env=os.environ | folders, text=True)
            print_row(f"`{family}`", threads, run().strip(), run().strip())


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
    tables = {"lp": lp, "families": families, "conditions": conditions}
    tables |= {"first-call": first_call, "router": router}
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
