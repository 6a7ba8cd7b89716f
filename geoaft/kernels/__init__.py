"""Fused paths. They know tensors, and nothing of families or modules."""

import torch


def on_cpu_kernel(tensor: torch.Tensor) -> bool:
    """Whether the CPU kernels take this tensor. Others, such as float64, use the plain formula."""
    return tensor.is_cpu and tensor.dtype == torch.float32
