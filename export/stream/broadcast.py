"""One scan's stream, served to any number of viewers. No I/O, and no splat is decoded: it only shares out bytes."""

from collections import deque
from typing import Any

from .wire import HELLO, PREFIX, SNAPSHOT_HEADER, Kind, parse_status, split, status_message


class Broadcast:
    """Holds the newest snapshot, the updates since the one before it, and the status. Use it from one thread."""

    def __init__(self) -> None:
        self.status: dict[str, Any] = {}
        self.closed = False
        self._era = 0  # counts the snapshots that replaced the scene
        self._snapshot: list[bytes] = []
        self._updates: dict[int, bytes] = {}  # by number
        self._update_count = 0
        self._after_snapshot = 0  # the number of the first update that the snapshot does not hold

    def feed(self, data: bytes) -> None:
        """Takes what one call of StreamEncoder.update, encode_scene or status_message returned."""
        for kind, whole in split(data):
            if kind == Kind.STATUS:
                self.status |= parse_status(whole[PREFIX.size :])
            elif kind == Kind.SNAPSHOT:
                repeats = SNAPSHOT_HEADER.unpack_from(whole, PREFIX.size)[2]
                # Viewers that are only a little behind still need the latest updates.
                oldest = self._after_snapshot if repeats else self._update_count
                self._updates = {number: update for number, update in self._updates.items() if number >= oldest}
                self._snapshot, self._after_snapshot = [whole], self._update_count
                self._era += not repeats
            elif kind == Kind.PART:
                self._snapshot.append(whole)
            elif kind == Kind.UPDATE:
                self._updates[self._update_count] = whole
                self._update_count += 1

    def close(self) -> None:
        """Nothing more will be fed. Viewers, even ones that join later, finish once they have everything."""
        self.closed = True

    def join(self) -> "Viewer":
        """A viewer is only a bookmark: to leave, drop it."""
        return Viewer(self)


class Viewer:
    """Take a message whenever the connection has room for one. Whoever falls far behind skips to a newer snapshot."""

    def __init__(self, broadcast: Broadcast) -> None:
        self._broadcast = broadcast
        self._greeted = False
        self._told: dict[str, Any] = {}
        self._status_was_last = False
        self._era = -1
        self._parts: deque[bytes] = deque()
        self._next_update = 0

    @property
    def finished(self) -> bool:
        return self._broadcast.closed and self._greeted and not self._behind() and not self._news()

    def take(self) -> bytes | None:
        """The next message, or None until more is fed."""
        if not self._greeted:
            self._greeted = True
            return HELLO
        news, behind = self._news(), self._behind()
        # Status goes first, but takes turns: it changes with every frame, and would starve a slow viewer of splats.
        self._status_was_last = bool(news) and not (behind and self._status_was_last)
        if self._status_was_last:
            self._told |= news
            return status_message(**news)
        return self._take_splats() if behind else None

    def _behind(self) -> bool:
        source = self._broadcast
        unstarted = self._era != source._era and bool(source._snapshot)
        return unstarted or bool(self._parts) or self._next_update < source._update_count

    def _news(self) -> dict[str, Any]:
        told = self._told
        news = {key: value for key, value in self._broadcast.status.items() if key not in told or told[key] != value}
        if news.get("state") == "done" and self._behind():
            del news["state"]  # a viewer that reads "done" holds the whole final scene
        return news

    def _take_splats(self) -> bytes:
        source = self._broadcast
        if self._era != source._era or not (self._parts or self._next_update in source._updates):
            self._era, self._parts, self._next_update = source._era, deque(source._snapshot), source._after_snapshot
        if self._parts:
            return self._parts.popleft()
        self._next_update += 1
        return source._updates[self._next_update - 1]
