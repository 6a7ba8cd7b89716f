import torch

import geoaft
from geoaft.methods.router import BANK, Router


def test_a_router_compiles_each_head_to_its_own_operator_and_weight():
    term, (q, k, v) = Router().term(3, 8, torch.Generator()), torch.randn(3, 4, 3, 12, 8)
    term.calibrate(q, k)
    for head, name in enumerate(("l1", "cosine", "squared_l2")):
        term.router.output.data[head, BANK.index(name), -1] = 0.5 + head
    mixed, attended = term(q, k), geoaft.attention(q, k, v, term)
    taxicab = -0.5 * term.scale[0, BANK.index("l1")] * torch.cdist(q[:, 0], k[:, 0], 1)
    torch.testing.assert_close(mixed[:, 0], taxicab - taxicab.mean(-1, True))
    term.compile_on(q, k)
    assert [BANK[n] for n in term.choice] == ["l1", "cosine", "squared_l2"]
    term.router.output.data.normal_()  # it is no longer read
    torch.testing.assert_close(term(q, k), mixed, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(geoaft.attention(q, k, v, term), attended, rtol=1e-4, atol=1e-4)


def test_compiling_keeps_the_operator_that_explains_most():
    term, (q, k) = Router(compiled=True).term(1, 8, torch.Generator()), torch.randn(2, 40, 1, 12, 8)
    term.calibrate(q, k)
    term.router.output.data[0, :, -1] = torch.tensor([0.1, 0, 2, 0, 0])
    term.router.output.data[0, 1, 0] = 0.3
    mixed = term(q, k)
    term.settle(q, k)
    assert BANK[term.choice.item()] == "l1"
    left = mixed - term(q, k)
    assert 0.001 < left.square().sum() / mixed.square().sum() < 0.05
    assert (left * term(q, k)).mean().abs() < 1e-4  # least squares leaves nothing along it
