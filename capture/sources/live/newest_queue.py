"""Hands frames from a source that cannot wait to a reader that may be slower."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Newest(Generic[Item]):
    """A short queue between threads that drops its oldest item when full, so that delay never builds up."""

    def __init__(self, capacity: int = 2) -> None:
        self._capacity = capacity
        self._items: deque[tuple[Item, bool]] = deque()
        self._changed = threading.Condition()
        self._closed = False

    def put(self, item: Item, keep: bool = False) -> None:
        """An item to `keep` is never dropped. This waits only when the queue is full of those."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or sum(kept for _, kept in self._items) < self._capacity)
            if self._closed:
                return
            if len(self._items) == self._capacity:
                del self._items[[kept for _, kept in self._items].index(False)]
            self._items.append((item, keep))
            self._changed.notify_all()

    def close(self) -> None:
        """The reader gets what is queued, and then stops. Later items are ignored."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item, _ = self._items.popleft()
                self._changed.notify_all()
            yield item
