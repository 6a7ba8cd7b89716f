"""An adapted model is one graph for `torch.compile`."""

import pytest
import torch

from tests.models import tiny


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bert", {}),
        pytest.param("llama", {"family": "hyperbolic", "lora_rank": 2}, marks=pytest.mark.slow),
        pytest.param(
            "gpt2", {"family": "dot", "layers": [1], "heads": [0]}, marks=pytest.mark.slow
        ),
        pytest.param("t5", {"family": "dynamic"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_an_adapted_model_compiles_whole_with_the_same_gradients(name, options):
    model, found = tiny.trained(tiny.build(name), **options), []
    inputs, trainable = tiny.inputs(model), [p for p in model.parameters() if p.requires_grad]
    torch.compiler.reset()
    for run in (torch.compile(model, backend="aot_eager", fullgraph=True), model):
        out = run(**inputs)[0]
        found.append((out, *torch.autograd.grad(out.sin().sum(), trainable)))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)
