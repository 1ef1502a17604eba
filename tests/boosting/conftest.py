import pytest

from boostloss.boosting import _backends


@pytest.fixture(params=["compiled", "NumPy"], scope="class")
def each_backend(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "NumPy":
            patch.setattr(_backends, "vector_compiler", lambda: None)
        yield
