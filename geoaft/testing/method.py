"""What every method must do. A case is like `{"kind": "lora", "rank": 2}`."""

import pytest
import torch

from geoaft.methods.method import Method
from geoaft.methods.scorer import Scorer
from geoaft.methods.stacking import stack
from geoaft.testing.contract import Case, Contract, parsed


def scorer_of(case: Case, seed: int = 0, moved: bool = False) -> Scorer:
    """A calibrated fit on 16 dimensions, at its start or with every parameter moved off it."""
    method: Method = parsed("method", "kind", case)
    if method.needs:
        pytest.skip("it changes more than scores; give it to a TaskContract as its `method`")
    scorer = Scorer(method, 16, False, torch.Generator().manual_seed(seed))
    scorer.calibrate(*torch.randn(2, 4, 1, 8, 16))
    for parameter in scorer.parameters() if moved else ():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return scorer


class MethodContract(Contract):
    def test_it_starts_as_the_unadapted_model(self, case: Case) -> None:
        q, k = torch.randn(2, 3, 1, 5, 16)
        torch.testing.assert_close(scorer_of(case)(q, k), q @ k.mT / 4)

    def test_its_start_comes_from_the_generator_alone(self, case: Case) -> None:
        first, second = (dict(scorer_of(case).named_parameters()) for _ in range(2))
        torch.testing.assert_close(first, second, rtol=0, atol=0)

    def test_stacked_fits_score_as_they_do_alone(self, case: Case) -> None:
        fits = [scorer_of(case, seed, moved=True) for seed in range(3)]
        q, k = torch.randn(2, 2, 3, 5, 16)
        alone = torch.cat([fit(q[:, [n]], k[:, [n]]) for n, fit in enumerate(fits)], 1)
        torch.testing.assert_close(stack(fits)(q, k), alone, rtol=1e-4, atol=1e-4)

    def test_every_counted_parameter_can_learn(self, case: Case) -> None:
        scorer, inputs = scorer_of(case, moved=True), torch.randn(2, 3, 1, 5, 16).requires_grad_()
        scorer(*inputs).log_softmax(-1)[..., 0].sum().backward()
        idle = [name for name, p in scorer.named_parameters() if p.grad is None or not p.grad.any()]
        assert not idle
