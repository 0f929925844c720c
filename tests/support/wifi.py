"""A network between a browser and a plain-HTTP box, on loopback, that can be cut. Packets then vanish in silence.

with Wifi(server) as wifi, Tab(browser, wifi.link) as tab:
    wifi.up = False
"""

import asyncio
import contextlib
import re
import threading
from urllib.parse import urlsplit

_HOST = "127.0.0.1"
_CANDIDATE_PORT = re.compile(rb"(?<=127\.0\.0\.1 )\d{5}(?= typ host)")


class Wifi:
    def __init__(self, server):
        self.up = self.carries_video = True
        self._server = server
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._sockets = []

    def __enter__(self):
        self._thread.start()
        self._listener = self._call(asyncio.start_server(self._relay, _HOST, 0))
        self.link = f"http://{_HOST}:{self._listener.sockets[0].getsockname()[1]}/#token={self._server.token}"
        return self

    def __exit__(self, *_):
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _close(self):
        for each in (self._listener, *self._sockets):
            each.close()
        self.up = True
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _relay(self, from_browser, to_browser):
        from_box, to_box = await asyncio.open_connection(_HOST, urlsplit(self._server.url).port)
        self._sockets += [to_browser, to_box]
        await asyncio.gather(self._pump(from_browser, to_box), self._pump(from_box, to_browser))

    async def _pump(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                while not self.up:
                    await asyncio.sleep(0.05)
                if reader.at_eof() and data.startswith((b"POST", b"DELETE")):  # given up during the cut
                    return
                for port in set(_CANDIDATE_PORT.findall(data)):
                    data = data.replace(port + b" typ host", b"%d typ host" % await self._relay_video(int(port)))
                writer.write(data)
                await writer.drain()

    async def _relay_video(self, port):
        transport, _ = await self._loop.create_datagram_endpoint(lambda: _Datagrams(self, port), (_HOST, 0))
        self._sockets.append(transport)
        return transport.get_extra_info("sockname")[1]


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, wifi, port):
        self._wifi, self._box, self._browser = wifi, (_HOST, port), None

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, data, sender):
        if sender != self._box:
            self._browser = self._browser or sender
        if self._wifi.up and self._wifi.carries_video and sender in (self._box, self._browser):
            self._transport.sendto(data, self._browser if sender == self._box else self._box)
