"""One contract for the CPU and Triton kernels, checked against the float64 formula.

Triton runs on a GPU where there is one, and in its interpreter otherwise. Most tests share one
shape, because on a GPU each new one is compiled.
"""

from dataclasses import replace

import pytest
import torch

from tests.kernels.backends import needs_gpu
from tests.kernels.reference import (
    INPUTS,
    assert_matches,
    evaluate,
    expected,
    lp_attention,
    plain_case,
    random_case,
)


def run(backend, case, wanted=INPUTS, seed=0):
    return backend.call(_seeded, case, wanted, seed)


def _seeded(device, case, wanted, seed):
    if seed is not None:
        torch.manual_seed(seed)
    return evaluate(lp_attention, case, wanted, device)


def assert_same_bits(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(10))
def test_random_cases_match_the_formula(backend, seed):
    case = random_case(seed)
    assert_matches(run(backend, case), expected(case))


@pytest.mark.parametrize("seed", range(10, 22))
def test_long_random_cases_match_the_formula_on_the_cpu(cpu, seed):
    case = random_case(seed, longest=560)
    assert_matches(run(cpu, case), expected(case))


@pytest.mark.parametrize("seed", range(6))
def test_the_kernels_may_project_q_and_k_themselves(backend, seed):
    case = random_case(seed, longest=300 if seed % 2 and backend.process is None else 40)
    generator, (heads, d) = torch.Generator().manual_seed(seed), case.q.shape[1::2]
    u, v = torch.randn(2, heads, 1 + 3 * seed, d, generator=generator) / d
    case = replace(case, u=u, v=v, weight=case.weight.sign())
    wanted = INPUTS[seed % 3 :]
    assert_matches(run(backend, case, wanted), expected(case, wanted))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys"), [(1, 1), (1, 70), (70, 1), (64, 64), (130, 67), (35, 260)]
)
def test_lengths_need_not_be_equal_or_fill_a_tile(backend, queries, keys, is_causal):
    case = plain_case(queries, keys).with_context(is_causal=is_causal)
    assert_matches(run(backend, case), expected(case))


@pytest.mark.parametrize(("d", "width", "m"), [(1, 1, 1), (80, 24, 17), (256, 200, 2)])
def test_widths_need_not_be_equal_or_powers_of_two(backend, d, width, m):
    case = plain_case(20, 18, d=d, width=width, m=m)
    assert_matches(run(backend, case), expected(case))


@pytest.mark.parametrize(("queries", "keys"), [(0, 11), (9, 0)])
def test_no_queries_or_no_keys_give_zeros(backend, queries, keys):
    results = run(backend, plain_case(queries, keys))
    assert results["out"].shape == (1, 1, queries, 8)
    assert not any(result.any() for result in results.values())


@pytest.mark.parametrize("wanted", [INPUTS, ("u", "v", "weight")], ids=["learned", "fixed"])
def test_each_head_has_its_own_p(backend, wanted):
    case = replace(plain_case(heads=4), p=torch.tensor([1.0, 2.0, 1.5, 8.0]))
    assert_matches(run(backend, case, wanted), expected(case, wanted))


@pytest.mark.parametrize("name", INPUTS)
def test_a_gradient_is_right_when_it_is_the_only_one_wanted(backend, name):
    case = plain_case()
    assert_matches(run(backend, case, [name]), expected(case, [name]))


def test_a_closed_gate_gives_plain_attention_and_still_gets_a_gradient(backend):
    case = replace(plain_case(), weight=torch.zeros(1))
    results = run(backend, case)
    plain = torch.nn.functional.scaled_dot_product_attention(case.q, case.k, case.values)
    torch.testing.assert_close(results["out"], plain)
    assert_matches(results, expected(case))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float16, 3e-3), (torch.bfloat16, 3e-2)], ids=str
)
def test_half_precision_is_kept_and_is_right_to_its_round_off(backend, dtype, tolerance):
    case = plain_case(40, 70, d=32, width=32).with_dtype(dtype)
    results = run(backend, case)
    assert results["out"].dtype == dtype
    assert_matches(results, expected(case), tolerance)


def test_values_may_have_another_dtype_than_queries(backend):
    case = plain_case()
    case = replace(case, values=case.values.half())
    results = run(backend, case)
    assert results["out"].dtype == torch.float32
    assert_matches(results, expected(case), 1e-3)


@pytest.mark.parametrize("by", ["mask", "bias"])
def test_a_row_with_no_valid_key_gives_zeros_and_zero_gradients(backend, by):
    padding = (torch.arange(11) >= 4).view(1, 1, 1, 11)
    hidden = padding if by == "mask" else padding.float().log()
    case = plain_case().with_context(is_causal=True, **{by: hidden})
    results = run(backend, case)
    for name in ("out", "q", "k", "values", "u", "v"):
        assert not results[name][:, :, :4].any(), name
    assert_matches(results, expected(case))


@pytest.mark.parametrize("wanted", [INPUTS, ("u", "v", "weight")], ids=["learned", "fixed"])
def test_coincident_points_give_zero_gradients(backend, wanted):
    case = replace(plain_case(heads=4), p=torch.tensor([1.0, 2.0, 1.5, 8.0]))
    case = replace(case, u=torch.ones_like(case.u), v=torch.ones_like(case.v))
    results = run(backend, replace(case, out_grad=case.out_grad * 2**24), wanted)  # a scaled loss
    for name in {"u", "v", "p", "weight"} & set(wanted):
        assert not results[name].any(), name


@pytest.mark.parametrize("wanted", [INPUTS, ("u", "v", "weight")], ids=["learned", "fixed"])
def test_points_that_share_some_coordinates_match_the_formula(backend, wanted):
    case = replace(plain_case(heads=4), p=torch.tensor([1.0, 2.0, 1.01, 8.0]))
    case = replace(case, u=case.u.round(), v=case.v.round())
    assert_matches(run(backend, case, wanted), expected(case, wanted))


@pytest.mark.parametrize("p", [2, 8])
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_powers_neither_overflow_nor_underflow(backend, p, unit):
    case = plain_case(p=p)
    results = run(
        backend, replace(case, u=case.u * unit, v=case.v * unit, weight=case.weight / unit)
    )
    for name, factor in (("u", unit), ("v", unit), ("weight", 1 / unit)):
        results[name] *= factor
    assert_matches(results, expected(case))


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("name", INPUTS)
def test_a_nan_reaches_the_outputs_that_depend_on_it(backend, name, p):
    case = plain_case(p=p)
    getattr(case, name).view(-1)[0] = torch.nan
    assert torch.equal(run(backend, case, ())["out"].isnan(), expected(case, ())["out"].isnan())


def _dropout_factors(backend, case, seed):
    """With equal scores and one-hot values, the output is each pair's factor over the keys."""
    keys = case.k.shape[2]
    probe = replace(
        case,
        q=torch.zeros_like(case.q),
        values=torch.eye(keys).repeat(*case.q.shape[:2], 1, 1),
        weight=torch.zeros_like(case.weight),
    )
    return run(backend, probe, (), seed)["out"] * keys


def test_the_backward_pass_drops_the_pairs_that_the_forward_pass_dropped(backend):
    case = plain_case(70, 75, heads=2).with_context(dropout=0.25)
    kept = (_dropout_factors(backend, case, seed=1) != 0).double() / 0.75
    assert_matches(run(backend, case, seed=1), expected(case, kept=kept))


def test_dropout_has_its_rate_and_is_independent_along_every_axis(backend):
    case = plain_case(70, 75, batch=2, heads=2).with_context(dropout=0.25)
    dropped = (_dropout_factors(backend, case, seed=1) == 0).float()
    assert dropped.mean() == pytest.approx(0.25, abs=0.015)  # five standard errors
    for axis in range(4):
        assert (dropped * dropped.roll(1, axis)).mean() == pytest.approx(0.25**2, abs=0.012)


def test_dropout_follows_torchs_generator(backend):
    case = plain_case().with_context(dropout=0.25)
    first, following, again = (run(backend, case, seed=seed) for seed in (1, None, 1))
    assert_same_bits(first, again)
    assert not torch.equal(first["out"], following["out"])


def _far_apart(device, case):
    """The mask's last row starts past element 2^31. Pages that are never touched cost nothing."""
    mask = torch.empty(2**31 + 64, dtype=torch.bool, device=device)
    mask = mask.as_strided(case.context.mask.shape, (0, 0, 2**28, 1)).copy_(case.context.mask)
    return evaluate(lp_attention, case.with_context(mask=mask), device=device)


def test_offsets_may_pass_32_bits(backend):
    case = plain_case(9, 11).with_context(mask=torch.arange(99).view(1, 1, 9, 11) % 4 > 0)
    assert_matches(backend.call(_far_apart, case), expected(case))


def test_cpu_results_do_not_depend_on_the_number_of_threads(cpu):
    case = plain_case(70, 300, batch=2, heads=3).with_context(dropout=0.1)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(run(cpu, case))
    finally:
        torch.set_num_threads(before)
    assert_same_bits(*results)


def test_a_huge_finite_bias_over_a_whole_row_matches_the_formula(backend):
    bias = torch.zeros(1, 1, 1, 11).masked_fill(
        torch.arange(11) < 4, torch.finfo(torch.float32).min
    )
    case = plain_case().with_context(is_causal=True, bias=bias)
    assert_matches(run(backend, case), expected(case))


@pytest.mark.parametrize("queries", [1, 20])
def test_heads_may_share_keys_and_values(backend, queries):
    case = plain_case(queries, 37, batch=2, heads=4)
    u, v = torch.randn(2, 4, 3, 8) / 3
    case = replace(case, k=case.k[:, :2], values=case.values[:, 2:], u=u, v=v)
    assert_matches(run(backend, case), expected(case))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_texts_may_share_a_row_or_be_seen_through_a_window(cpu, seed, is_causal):
    torch.manual_seed(seed)
    texts = (torch.rand(2, 1, 1, 300) < 0.04).cumsum(-1)
    window = (torch.arange(300) - torch.arange(300)[:, None]).abs()[None, None] < 5 + 40 * seed
    for mask in ((texts == texts.mT) & (texts > 0), window):
        case = plain_case(300, 300, batch=2, m=3 if seed else 16).with_context(
            mask=mask, is_causal=is_causal
        )
        assert_matches(run(cpu, case), expected(case))


@pytest.mark.parametrize("name", INPUTS)
def test_a_head_that_has_diverged_leaves_the_next_one_alone(backend, name):
    case = plain_case(heads=2)
    clean = run(backend, case)
    getattr(case, name).movedim(int(getattr(case, name).dim() > 1), 0)[0] = torch.nan
    for found, before in zip(run(backend, case).values(), clean.values(), strict=True):
        assert_same_bits(*(x[:, 1] if x.dim() > 1 else x[1] for x in (found, before)))


@needs_gpu
def test_gpu_results_repeat_bit_for_bit(triton):
    case = plain_case(1000, 1000, batch=2, heads=4).with_context(dropout=0.1)
    assert_same_bits(run(triton, case), run(triton, case))


@needs_gpu
def test_a_gpu_takes_more_heads_than_a_grid_axis_holds(triton):
    case = plain_case(3, 2, batch=66_000)
    assert_matches(run(triton, case), expected(case), 1e-3)


@needs_gpu
def test_gpu_memory_is_far_below_a_byte_per_pair(triton):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run(triton, plain_case(16_384, 16_384))
    assert torch.cuda.max_memory_allocated() - before < 16_384**2 / 16
