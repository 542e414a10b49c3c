"""Every test runs with a home of its own. Compiled kernels are kept between runs, in pytest's cache."""

import os

import pytest

# PoCL otherwise compiles each kernel twice: once for the stored binary, and again at its first launch.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def pytest_configure(config):
    config.pluginmanager.import_plugin("tests.support.skips")


@pytest.fixture(scope="session", autouse=True)
def private_home(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLOCL_HOME", str(request.config.cache.mkdir("yolocl-home")))
        patch.delenv("YOLOCL_DEVICE", raising=False)
        patch.delenv("YOLOCL_MIRROR", raising=False)
        patch.setenv("YOLOCL_NO_MEASURE", "1")  # so that a GPU's choices are the same in every run
        yield
