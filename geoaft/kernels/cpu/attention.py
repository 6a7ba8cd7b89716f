"""A `Call` on the CPU, in float32."""

from torch import Tensor

from geoaft.kernels.context import Call
from geoaft.kernels.cpu.launch import contiguous_rows, launch
from geoaft.kernels.cpu.plan import Attention, View


def forward(call: Call, out: Tensor, softmax: Tensor) -> None:
    call = _laid_out(call)
    launch(call.signature, call.sources(), call.parameters, out, _attention(call, softmax))


def backward(
    call: Call, out: Tensor, softmax: Tensor, out_grad: Tensor, grads: list[Tensor]
) -> Tensor:
    """Fill `grads`, and return the parameters' gradient."""
    call, out_grad = _laid_out(call), contiguous_rows(out_grad)
    of_sources = (
        grads[0] if call.u is None else grads[3],
        grads[1] if call.v is None else grads[4],
    )
    given = (call.signature, call.sources(), call.parameters, out)
    found = launch(*given, _attention(call, softmax, *grads[:3]), out_grad, of_sources)
    assert found is not None
    return found


def _laid_out(call: Call) -> Call:
    """The caller must hold on to it, since a plan has only the addresses of its tensors."""
    pairs = (*call.q.shape[:3], call.k.shape[2])
    mask, bias = (
        x if x is None else contiguous_rows(x.expand(-1, -1, -1, pairs[3])).expand(pairs)
        for x in (call.mask, None if call.bias is None else call.bias.float())
    )
    q, k, values = map(contiguous_rows, call[:3])
    u, v = (x if x is None else contiguous_rows(x) for x in (call.u, call.v))
    return call._replace(q=q, k=k, values=values, u=u, v=v, mask=mask, bias=bias)


def _attention(call: Call, softmax: Tensor, *grads: Tensor) -> Attention:
    tensors = (call.q, call.k, call.values, call.mask, call.bias, softmax, *grads)
    rules = (call.scale, call.is_causal, call.dropout, 0 if call.seed is None else int(call.seed))
    views = (View.of(tensor, call.q.shape[1]) for tensor in tensors)
    return Attention(call.q.shape[3], call.values.shape[3], *rules, *views)
