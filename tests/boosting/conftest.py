import pytest

from boostloss.boosting.kernels import backends


@pytest.fixture(params=["compiled", "NumPy"], scope="class")
def each_backend(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "NumPy":
            patch.setattr(backends, "vector_compiler", lambda: None)
        yield
