import pytest

from tests.parity.store import control_plane


@pytest.fixture(scope="session")
def plane():
    with control_plane() as plane:
        yield plane
