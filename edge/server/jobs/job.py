"""One scan's turn at the worker: a live walk, or the footage that the scan holds."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ....capture.errors import UserError
from ....export.stream.snapshot import snapshot_messages
from ...events import Finishing, Listener, Notice, Preparing, Tracking
from ...store.folder import ScanFolder
from ...store.record import State
from .. import limits
from ..errors import describe
from ..worker.handle import Worker
from ..worker.messages import Began, Ended, Live, NoMoreFrames, Task
from .audience import Audience
from .phone import Phone
from .queue_marks import Mark, Purpose, write_mark

_WATCH_SECONDS = 0.25
_DOING = {Purpose.SCAN: "Reconstructing", Purpose.ADD: "Adding to", Purpose.IMPROVE: "Improving"}
_STOPPED = "The box was stopped before it had finished."


class Job:
    def __init__(self, task: Task, mark: Mark, worker: Worker, turn: asyncio.Lock, phone: Phone | None = None) -> None:
        self.folder = ScanFolder(task.folder)
        self.purpose = mark.purpose
        self.phone = phone
        self.audience = Audience()
        self.problem: str | None = None  # why it ended badly
        self.cancelled = False  # by the user
        self.recorded = False  # whether scan.json says how it ended
        self._task = task
        self._mark = mark
        self._worker = worker
        self._turn = turn
        self._queueing = asyncio.create_task(turn.acquire())
        self._begun = self._stopping = self._completed = False
        self._promised = phone is None  # a live walk's scene is promised only once the walk is finished
        self._warnings: list[str] = []
        self._deadline: asyncio.TimerHandle | None = None
        self.audience.feed(snapshot_messages([], degree=0, repeats=False))
        self.audience.tell(state=self.state, video=False, received=0, splats=0, problem=None)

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
                    await self._work(listener)
            finally:
                self._turn.release()
        await self._hang_up()

    async def finish(self) -> None:
        """Ends the video, if there is any. The scan is then finished with what it has."""
        if self.phone and not self.phone.ended:
            if not self.audience.status.get("frames"):
                self.problem = self.phone.trouble()
            if self.phone.received and not self._stopping:
                self._promised = True
                write_mark(self.folder, self._at_work())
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
        postponed = self._stopping and self._promised and not (self.cancelled or self._completed)
        write_mark(self.folder, self._mark if postponed else None)
        self.problem = None if self.cancelled else self.problem or (_STOPPED if postponed else None)
        state = State.FAILED
        with contextlib.suppress(UserError, OSError):
            self._forget_unwanted_footage()
            record = self.folder.record()
            state = record.state
            if state is State.FAILED:
                self.problem = self.problem or record.problem
            if state is State.INTERRUPTED and not (self.folder.has_keyframes or record.awaits_reading):
                state, self.problem = State.FAILED, self.problem or "The scan was stopped before it had any keyframe."
            changed = {} if state is State.DONE else {"state": state}
            self.folder.update(problem=self.problem, warnings=record.warnings + self._warnings, **changed)
            self.recorded = True
        return state

    def _forget_unwanted_footage(self) -> None:
        """That of a walk with no frame, and that of an addition which was cancelled in time."""
        empty = isinstance(self._task, Live) and self.phone and not self.phone.received and self._task.clip
        for clip in self.folder.record().clips:
            withdrawn = self.cancelled and self.purpose is Purpose.ADD and not clip.read
            if withdrawn or (empty and clip.number == empty.number):
                self.folder.footage.forget(clip)

    def _at_work(self) -> Mark:
        """The mark that stays behind if the server dies now."""
        return self._mark.model_copy(update={"crashes": self._mark.crashes + 1})

    async def _work(self, listener: Listener) -> None:
        listener(Notice(f"{'Scanning into' if self.phone else _DOING[self.purpose]} {self.folder.path}"))
        if not self.phone:
            await asyncio.to_thread(write_mark, self.folder, self._at_work())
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
                    case Ended(problem, stopped):
                        self.problem = self.problem or problem
                        self._stopping |= stopped
                        self._completed = not stopped
        except UserError as error:
            self.problem = str(error)
        finally:
            self._begun = False
            if self._deadline:
                self._deadline.cancel()
            await self._hang_up()
            if self.phone:
                self.phone.abandon()
            await asyncio.gather(*helpers)

    async def _hang_up(self) -> None:
        if self.phone:
            if not self.phone.ended:
                self.audience.tell(state=State.FINISHING, video=False, problem=None)
            await self.phone.end()
            self.audience.tell(received=self.phone.received)

    def _interrupt(self) -> None:
        self._worker.interrupt()
        self._deadline = asyncio.get_running_loop().call_later(limits.SAVING_SECONDS, self._kill)

    def _kill(self) -> None:
        self.problem = f"Saving took over {limits.SAVING_SECONDS:.0f} s, and was cut short. The footage is kept."
        self._worker.kill()

    def _hand_over(self, phone: Phone) -> None:
        try:
            for frame in phone.frames(self._worker.sizes.live_size):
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
