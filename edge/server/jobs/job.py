"""One scan's turn at the worker: a live scan, an upload or a refinement."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ....capture.errors import UserError
from ....export.stream.snapshot import snapshot_messages
from ...events import Event, Finishing, Listener, Notice, Preparing, Tracking
from ...store.folder import ScanFolder
from ...store.record import State
from .. import limits
from ..errors import describe
from ..worker.handle import Worker
from ..worker.messages import Began, Ended, Live, NoMoreFrames, Refine, Task, Upload
from .audience import Audience
from .phone import Phone

_WATCH_SECONDS = 0.25
_DOING = {Live: "Scanning into", Upload: "Reconstructing an upload into", Refine: "Refining"}
_WAITING = "The box is working on another scan. This one comes next."


class Job:
    def __init__(self, task: Task, worker: Worker, turn: asyncio.Lock, phone: Phone | None = None) -> None:
        self.folder = ScanFolder(task.folder)
        self.phone = phone
        self.audience = Audience()
        self.problem: str | None = None  # why it ended badly
        self.discarded = False
        self.recorded = False  # whether scan.json says how it ended
        self._task = task
        self._worker = worker
        self._turn = turn
        self._queueing = asyncio.create_task(turn.acquire())
        self._begun = self._stopping = False
        self._warnings: list[str] = []
        self._deadline: asyncio.TimerHandle | None = None
        self.audience.feed(snapshot_messages([], degree=0, repeats=False))
        self.audience.tell(
            state=self.state, video=False, received=0, splats=0, problem=_WAITING if turn.locked() else None
        )

    @property
    def state(self) -> State:
        return State.LIVE if self.phone and not self.phone.ended else State.FINISHING

    @property
    def progress(self) -> dict[str, Any]:
        return {key: value for key, value in self.audience.status.items() if key != "path"}

    async def run(self, progress: Callable[[], AbstractContextManager[Listener]]) -> None:
        """Returns when the worker has let go of the scan, for whatever reason."""
        await asyncio.wait([self._queueing])
        if not self._queueing.cancelled():
            try:
                with progress() as listener:
                    await self._work(_forgiving(listener))
            finally:
                self._turn.release()

    async def finish(self) -> None:
        """Ends the video, if there is any. The scan is then finished with what it has."""
        if self.phone and not self.phone.ended and not self.phone.received:
            self.problem = self.phone.trouble()
        await self._hang_up()

    async def interrupt(self, warning: str | None = None) -> None:
        """Has the worker save what there is, without finishing it."""
        self._warnings += [warning] if warning else []
        if not self._stopping:
            self._stopping = True
            self._queueing.cancel()
            if self._begun:
                self._interrupt()
            await self.finish()

    def settle(self) -> State:
        """Writes down how it ended, if the disk allows. This blocks."""
        state = State.FAILED
        with contextlib.suppress(UserError, OSError):
            record = self.folder.record()
            state = record.state
            if state is State.FAILED:
                self.problem = self.problem or record.problem
            if state is State.INTERRUPTED and not self.folder.has_keyframes:
                state, self.problem = State.FAILED, self.problem or "The scan was stopped before it had any keyframe."
            if state is State.DONE and self.phone and (warning := self.phone.too_fast_for(record.counts.frames)):
                self._warnings.append(warning)
            self.folder.update(state=state, problem=self.problem, warnings=record.warnings + self._warnings)
            self.recorded = True
        return state

    async def _work(self, listener: Listener) -> None:
        self.audience.tell(problem=None)
        listener(Notice(f"{_DOING[type(self._task)]} {self.folder.path}"))
        helpers: list[asyncio.Task[None]] = []
        try:
            await self._worker.warm_up(listener)
            if self._stopping:
                return
            async for message in self._worker.run(self._task, listener):
                match message:
                    case bytes():
                        self.audience.feed(message)
                    case Preparing() | Notice() | Tracking() | Finishing():
                        listener(message)
                    case Began():
                        self._begun = True
                        if self._stopping:
                            self._interrupt()
                        if self.phone:
                            helpers.append(asyncio.create_task(self._watch(self.phone, listener)))
                            helpers.append(asyncio.create_task(asyncio.to_thread(self._hand_over, self.phone)))
                    case Ended(problem):
                        self.problem = self.problem or problem
        except UserError as error:
            self.problem = str(error)
        finally:
            self._begun = False
            if self._deadline:
                self._deadline.cancel()
            await self._hang_up()
            await asyncio.gather(*helpers)

    async def _hang_up(self) -> None:
        if self.phone and not self.phone.ended:
            self.audience.tell(state=State.FINISHING, video=False, problem=None)
            await self.phone.end()
            self.audience.tell(received=self.phone.received)

    def _interrupt(self) -> None:
        self._worker.interrupt()
        self._deadline = asyncio.get_running_loop().call_later(limits.SAVING_SECONDS, self._kill)

    def _kill(self) -> None:
        self.problem = f"Saving took over {limits.SAVING_SECONDS:.0f} s, and was cut short. The keyframes are kept."
        self._worker.kill()

    def _hand_over(self, phone: Phone) -> None:
        try:
            for frame in phone.frames(self._worker.long_side):
                self._worker.send(frame)
        except UserError as error:
            self._warnings.append(describe(error))
            self.problem = None if self.audience.status.get("posed") else describe(error)
        finally:
            self._worker.send(NoMoreFrames())

    async def _watch(self, phone: Phone, listener: Listener) -> None:
        while not phone.ended:
            if reason := phone.reason_to_end():
                listener(Notice(reason))
                self._warnings.append(reason)
                await self.finish()
                return
            trouble = phone.trouble()
            if trouble != self.audience.status["problem"]:
                listener(Notice(trouble or "Video is arriving."))
            self.audience.tell(video=phone.sending, received=phone.received, problem=trouble)
            await asyncio.sleep(_WATCH_SECONDS)


def _forgiving(listener: Listener) -> Listener:
    """A log on a full disk must not end the scan."""

    def listen(event: Event) -> None:
        with contextlib.suppress(OSError):
            listener(event)

    return listen
