"""Undoing a half-finished change to a model."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from transformers import PreTrainedModel


@contextmanager
def all_or_nothing(model: nn.Module) -> Iterator[None]:
    """If the block raises, restore every module's attributes, children, config and frozen flags.

    No weights are copied, so writes into them must come after everything that can fail.
    """
    tables = [
        table
        for module in model.modules()
        for table in (vars(module), *vars(module).values())
        if isinstance(table, dict)
    ] + [vars(module.config) for module in model.modules() if isinstance(module, PreTrainedModel)]
    contents = [table.copy() for table in tables]
    parameters = [(p, p.requires_grad) for p in model.parameters()]
    try:
        yield
    except BaseException:
        for table, content in zip(tables, contents, strict=True):
            table.clear()
            table.update(content)
        for parameter, requires_grad in parameters:
            parameter.requires_grad_(requires_grad)
        raise
