import importlib.util

import pytest

from tests.kernels.backends import HAS_GPU, Backend, interprets, process_that


@pytest.fixture(scope="session")
def cpu():
    return Backend()


@pytest.fixture(scope="session")
def triton():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs Triton")
    if HAS_GPU:
        yield Backend("cuda")
        return
    with process_that(interprets) as process:
        yield Backend("cpu", process)


@pytest.fixture(params=["cpu", pytest.param("triton", marks=pytest.mark.slow)])
def backend(request):
    return request.getfixturevalue(request.param)
