"""A scripted phone: real WebRTC on loopback, sending generated frames for as long as a test wants."""

import asyncio
import functools
import itertools
import random
import threading
from urllib.parse import urlencode

from support.serving import wait_until
from support.walks import SMALL, orbit_walk
from walksplat.capture.frame import Frame
from walksplat.capture.sources.live.outgoing import Outgoing

FPS = 15  # slow enough for a busy machine


@functools.cache
def walk_pictures():
    return [frame.image for frame in orbit_walk(count=40, degrees=50, camera=SMALL).frames()]


def to_and_fro(pictures):
    """Endless frames."""
    order = itertools.cycle([*pictures, *pictures[-2:0:-1]])
    return (Frame(index, index / FPS, picture) for index, picture in enumerate(order))


class Phone:
    """Set `loss` to drop that share of the datagrams that it sends and receives: 1 is a blackout."""

    def __init__(self, client, frames=None, data_channel=False):
        self.loss, self.lost = 0.0, 0
        self._client = client
        self._frames = frames or to_and_fro(walk_pictures())
        self._random = random.Random(0)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.offer = self._call(self._make_offer(data_channel))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call(self.outgoing.peer.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def post(self, offer=None, scan_id=None, **query):
        path = "/whip?" + urlencode(query | ({"scan": scan_id} if scan_id else {}))
        return self._client.request("POST", path, (offer or self.offer).encode(), {"Content-Type": "application/sdp"})

    def start(self, offer=None, scan_id=None, **query):
        """Returns the scan's id."""
        reply = self.post(offer, scan_id, **query)
        assert reply.status == 201, reply.body
        self.answer, self.id = reply.body.decode(), reply.headers["Location"].removeprefix("/whip/")
        self._call(self.outgoing.play(self.answer, self._frames))
        return self.id

    def say(self, message):
        wait_until(lambda: self._channel.readyState == "open")
        self._loop.call_soon_threadsafe(self._channel.send, message)

    def progress(self, key):
        return (self._client.scan(self.id)["progress"] or {}).get(key, 0)

    def wait_for_more(self, key, count):
        """Until a count in the scan's status has grown by this much."""
        goal = self.progress(key) + count
        scan = self._client.wait_for(self.id, lambda scan: not scan["progress"] or scan["progress"].get(key, 0) >= goal)
        assert scan["state"] == "live", scan

    def finish(self):
        assert self._client.request("DELETE", f"/whip/{self.id}").status == 200

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _make_offer(self, data_channel):
        self.outgoing = Outgoing()
        self._channel = self.outgoing.peer.createDataChannel("phone") if data_channel else None
        offer = await self.outgoing.offer("127.0.0.1")
        (protocol,) = self.outgoing.peer.getSenders()[0].transport.transport._connection._protocols
        protocol.transport.sendto = self._lossy(protocol.transport.sendto)
        protocol.datagram_received = self._lossy(protocol.datagram_received)
        return offer

    def _lossy(self, deliver):
        def perhaps(*datagram):
            if self._random.random() < self.loss:
                self.lost += 1
            else:
                deliver(*datagram)

        return perhaps
