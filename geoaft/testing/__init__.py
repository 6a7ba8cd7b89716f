"""What every family, method, task and data set must do, as pytest classes. It needs pytest.

class TestMine(FamilyContract):
    plugins = ["preregistration/mine.py"]
    cases = [{"family": "mine"}]
"""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{n}" for n in ("data", "family", "method", "task")))

from geoaft.testing.data import DataSetContract  # noqa: E402
from geoaft.testing.family import FamilyContract  # noqa: E402
from geoaft.testing.method import MethodContract  # noqa: E402
from geoaft.testing.task import TaskContract  # noqa: E402

__all__ = ["DataSetContract", "FamilyContract", "MethodContract", "TaskContract"]
