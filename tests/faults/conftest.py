from contextlib import ExitStack

import pytest

from tests.rig import Proxy

pytest.register_assert_rewrite("tests.faults.faults", "tests.faults.wave")


@pytest.fixture
def replica(control_plane, installation, tenure):
    """Starts a tenure behind a proxy of its own, so that it is known who wrote what."""
    with ExitStack() as stack:

        def start(config, wait=True, **options):
            proxy = stack.enter_context(Proxy(control_plane, installation.token))
            started = tenure(config, kubeconfig=proxy.kubeconfig, wait=wait, **options)
            started.proxy = proxy
            return started

        yield start
