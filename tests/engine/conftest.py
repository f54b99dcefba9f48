"""Record which kernels the tests launch, for `test_every_kernel`."""

import pytest

from fastforest.engine.runtime.threads import Kernel


def pytest_addoption(parser):
    parser.addoption("--every-kernel", action="store_true", help="fail if any kernel is never launched")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_every_kernel.py")


@pytest.fixture(scope="session", autouse=True)
def launched_kernels(pytestconfig):
    """The kernels that have run so far, or None without ``--every-kernel``."""
    if not pytestconfig.getoption("--every-kernel", default=False):
        yield None
        return
    launched, launch, bind = set(), Kernel.__call__, Kernel.bind

    def record(kernel, job, n_tasks, n_workers=1):
        if n_tasks:
            launched.add(kernel)
        launch(kernel, job, n_tasks, n_workers)

    def bind_recording(kernel, job, n_tasks=1, n_workers=1):
        run = bind(kernel, job, n_tasks, n_workers)

        def record_run():
            if n_tasks:
                launched.add(kernel)
            run()

        return record_run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "__call__", record)
        patch.setattr(Kernel, "bind", bind_recording)
        yield launched
