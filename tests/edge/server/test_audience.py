import asyncio

import pytest

from walksplat.edge.server import limits
from walksplat.edge.server.jobs.audience import Audience
from walksplat.export.stream.decoder import StreamDecoder


def test_a_stalled_viewer_delays_no_other_and_is_cut_off(monkeypatch):
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.1)
    audience, decoder = Audience(), StreamDecoder()

    async def quick(message):
        decoder.push(message)

    async def watch():
        stalled = asyncio.create_task(audience.serve(lambda message: asyncio.Event().wait()))
        watching = asyncio.create_task(audience.serve(quick))
        for frames in range(5):
            audience.tell(frames=frames)
            await asyncio.sleep(0)
        audience.close()
        await watching
        with pytest.raises(TimeoutError):
            await stalled

    asyncio.run(watch())
    assert decoder.status == {"frames": 4}
