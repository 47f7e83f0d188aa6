import pytest

pytest.register_assert_rewrite("tests.e2e.onlooker")

from tests.e2e.onlooker import Onlooker  # noqa: E402


@pytest.fixture
def see(api):
    return Onlooker(api)


@pytest.fixture
def minor(api):
    """The 31 of Kubernetes 1.31, for tests of what older servers lack."""
    return int(api.request("GET", "/version")["minor"].rstrip("+"))
