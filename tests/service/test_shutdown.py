import asyncio
import os
import signal

from scheduler.kube.credentials import find_credentials
from scheduler.service.service import Service
from tests.world import configured


def test_a_replica_that_wins_the_lease_as_it_stops_still_ends(api, control_plane):
    class Winning(Service):
        async def _elect(self):
            os.kill(os.getpid(), signal.SIGTERM)

        async def _resign(self):
            self._change_role(True)

    async def serve():
        service = Winning(configured(), find_credentials(control_plane.kubeconfig, None))
        return await asyncio.wait([asyncio.create_task(service.run("127.0.0.1", 0))], timeout=20)

    (ended,), _ = asyncio.run(serve())
    assert ended.exception() is None
