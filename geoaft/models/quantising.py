"""Lower precisions, emulated: values are rounded as stored, and arithmetic stays in float32."""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
lazy from torchao import quantization as ao

Precision = Literal["fp32", "bf16", "int8", "int4"]
_GROUP = 32


class Stored(NamedTuple):
    values: Tensor
    """In float32."""
    nbytes: int
    """What the rounded form really holds, scales included. torchao keeps an int4 in a byte."""


def store(tensor: Tensor, precision: Precision) -> Stored:
    """Integers need a matrix. int8 has a scale per row, and int4 one per 32 values of a row."""
    if precision == "fp32":
        return Stored(tensor, tensor.nbytes)
    if precision == "bf16":
        return Stored(tensor.bfloat16().float(), tensor.numel() * 2)
    layer = nn.Linear(tensor.shape[1], tensor.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(tensor.bfloat16(), requires_grad=False)
    groups = ao.PerAxis(0) if tensor.shape[1] % _GROUP else ao.PerGroup(_GROUP)
    int4 = ao.IntxWeightOnlyConfig(torch.int4, groups)  # type: ignore[attr-defined]
    ao.quantize_(layer, ao.Int8WeightOnlyConfig() if precision == "int8" else int4)
    return Stored(layer.weight.dequantize().float(), _held_bytes(layer.weight))


def round_weights(model: Any, precision: Precision) -> int:
    """Round a model in place, and count its bytes. Beside integer matrices, the rest is bf16.

    The output layer counts as an embedding, and the pooler, which no task reads, is left out.
    """
    output = model.get_output_embeddings()
    layers = [module for module in model.modules() if module is not output]
    transposed = {m.weight for m in layers if type(m).__name__ == "Conv1D"}
    matrices = transposed | {m.weight for m in layers if isinstance(m, nn.Linear)}
    others: Precision = "fp32" if precision == "fp32" else "bf16"
    total = 0
    for name, parameter in model.named_parameters():
        if not name.startswith("pooler."):
            values = parameter.data.T if parameter in transposed else parameter.data
            values, nbytes = store(values, precision if parameter in matrices else others)
            parameter.data = values.T.contiguous() if parameter in transposed else values
            total += nbytes
    return total


def _held_bytes(tensor: Tensor) -> int:
    if not hasattr(tensor, "__tensor_flatten__"):
        return tensor.nbytes
    return sum(_held_bytes(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0])
