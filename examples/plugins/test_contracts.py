"""Each example against its contract: `pytest examples/plugins`."""

from pathlib import Path

from geoaft import testing

HERE = Path(__file__).parent


class TestChebyshev(testing.FamilyContract):
    plugins = (HERE / "chebyshev.py",)
    cases = ({"family": "chebyshev"}, {"family": "chebyshev", "weighted": False})


class TestDiagonal(testing.MethodContract):
    plugins = (HERE / "diagonal.py",)
    cases = ({"kind": "diagonal"},)


class TestNearestKey(testing.TaskContract):
    plugins = (HERE / "nearest_key.py",)
    cases = ({"task": "nearest_key", "width": 3},)


class TestSharedKeys(testing.TaskContract):
    plugins = (HERE / "shared_keys.py",)
    cases = ({"task": "shared_keys"},)


class TestWine(testing.DataSetContract):
    plugins = (HERE / "wine.py",)
    cases = ({"data": "wine"},)
