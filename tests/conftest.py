"""Every test runs with a home of its own. Compiled kernels are kept between runs, in pytest's cache."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_home(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLOCL_HOME", str(request.config.cache.mkdir("yolocl-home")))
        patch.delenv("YOLOCL_DEVICE", raising=False)
        patch.delenv("YOLOCL_MIRROR", raising=False)
        yield
