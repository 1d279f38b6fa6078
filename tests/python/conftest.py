import fcntl

import pytest
from serving import held, listen  # noqa: F401
from support import has_gpu


def pytest_collection_modifyitems(items):
    # At the start, no other test has to be waited for.
    items.sort(key=lambda item: not item.get_closest_marker("fills_gpu"))
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU, and none was found"))


@pytest.fixture(autouse=True)
def off_github(monkeypatch):
    """Otherwise the wrong kernels of these tests would annotate this project's own CI."""
    for name in ("GITHUB_ACTIONS", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def share_the_gpu(request, tmp_path_factory):
    """A test that fills the GPU runs alone, since the checks of pytest's other processes would run short."""
    if not request.node.get_closest_marker("gpu"):
        yield
        return
    folder = tmp_path_factory.getbasetemp().parent
    with open(folder / "gpu-queue", "w") as queue, open(folder / "gpu", "w") as gpu:
        # One that waits for the whole GPU holds the queue, so that no newcomer overtakes it.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(gpu, fcntl.LOCK_EX if request.node.get_closest_marker("fills_gpu") else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def shared_build_cache(tmp_path_factory, monkeypatch, worker_id):
    """One for the whole run, since PyTorch's headers take half a minute to precompile."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder
