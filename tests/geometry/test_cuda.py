"""Every family through `attention` on a GPU, against float64 on the CPU."""

from copy import deepcopy

import pytest
import torch

import geoaft
from geoaft.registry import REGISTRY

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def _results(residual, inputs, mask, device, dtype):
    residual = deepcopy(residual).to(device, torch.promote_types(dtype, torch.float32))
    *inputs, weights = (x.to(device, dtype).requires_grad_() for x in inputs)
    out = geoaft.attention(*inputs, residual, mask.to(device), is_causal=True)
    wanted = [*inputs, *residual.parameters()]
    return [x.detach().cpu().double() for x in (out, *torch.autograd.grad(out, wanted, weights))]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 8e-2)])
@pytest.mark.parametrize("family", REGISTRY["family"])
def test_a_gpu_gives_the_cpus_outputs_and_gradients(family, dtype, tolerance):
    inputs = torch.randn(4, 2, 3, 70, 32).to(dtype)
    mask = torch.arange(70).view(1, 1, 1, 70) >= torch.tensor([0, 9]).view(2, 1, 1, 1)
    residual = geoaft.GeometryResidual(family, 3, 32)
    residual.calibrate(*inputs[:2])
    residual.gate.data.fill_(0.5)
    found = _results(residual, inputs, mask, "cuda", dtype)
    expected = _results(residual, inputs, mask, "cpu", torch.float64)
    for ours, right in zip(found, expected, strict=True):
        assert (ours - right).norm() <= tolerance * max(right.norm(), 1)


def test_a_training_step_can_be_captured_in_a_cuda_graph():
    residual = geoaft.GeometryResidual("lp", 3, 32).cuda()
    residual.gate.data.fill_(0.5)
    q = torch.randn(2, 3, 70, 32, device="cuda", requires_grad=True)

    def step():
        out = geoaft.attention(q, q, q, residual, is_causal=True)
        return torch.autograd.grad(out.square().sum(), [q, *residual.parameters()])

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step()  # this compiles
    stream.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        captured = step()
    q.data.normal_()
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)
