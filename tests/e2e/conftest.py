import pytest

pytest.register_assert_rewrite("tests.e2e.onlooker")

from tests.e2e.onlooker import Onlooker  # noqa: E402


@pytest.fixture
def see(api):
    return Onlooker(api)
