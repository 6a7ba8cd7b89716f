"""What the four suites share."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest
import torch

from geoaft import registry
from geoaft.plugins import using

Case = Mapping[str, Any]


class Contract:
    """Every test runs once for each case, seeded, and with the plug-ins loaded."""

    plugins: ClassVar[Sequence[str | Path]] = ()
    cases: ClassVar[Sequence[Case]]
    """Options, as a preregistration gives them."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        names = [
            "-".join(str(v) for v in case.values() if not isinstance(v, Mapping))
            for case in self.cases
        ]
        metafunc.parametrize("case", self.cases, ids=names)

    @pytest.fixture(autouse=True)
    def _plugged(self) -> Iterator[None]:
        with using(*self.plugins), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            yield


def parsed(table: str, key: str, case: Case) -> Any:
    """The entry that `case[key]` names, with the case's other options."""
    return registry.load(table, case[key]).parse({k: v for k, v in case.items() if k != key})
