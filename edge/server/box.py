"""The box without its HTTP: takes scans in, and has the worker do them one at a time."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ...capture.errors import UserError
from ...capture.sources.live.webrtc import Link
from ..events import Listener
from ..store.folder import ScanFolder
from ..store.record import State
from . import limits
from .errors import Refusal
from .jobs.exports import Exports
from .jobs.job import Job
from .jobs.phone import Phone
from .jobs.queue_marks import Mark, Purpose, read_mark, write_mark
from .jobs.stream_cache import read_cached_stream
from .library import Library
from .worker.child import call
from .worker.handle import Worker
from .worker.messages import Live, Refine, Setup

_REPLACED = "The phone fell silent, and another scan took this one's place."
_STOPPED = "The box was stopped during the scan."
_GIVEN_UP = "The box went down each time that it worked on this scan, so it has not tried again by itself."


@dataclass(frozen=True)
class Terminal:
    """How the box shows what it does."""

    progress: Callable[[], AbstractContextManager[Listener]]
    summary: Callable[[ScanFolder], None]
    problem: Callable[[Path, str], None]  # of the scan in that folder


@dataclass(frozen=True)
class Caller:
    """Who wants to film."""

    link: Link
    sender: str | None = None  # the name that a page gives itself
    insists: bool = False  # its user was asked, and wants to take another sender's place

    def must_ask(self, phone: Phone) -> bool:
        return not self.insists and self.sender is not None and self.sender != phone.sender


class Box:
    def __init__(self, library: Library, setup: Setup, terminal: Terminal) -> None:
        self.library = library
        self.video_bitrate = setup.video_bitrate
        self.worker = Worker(setup)
        self.exports = Exports(library)
        self.streams = Exports(library)  # apart, so that looking at a scan never waits for a slow export
        self.jobs: dict[str, Job] = {}  # in the order of their turns
        self._settings = setup.settings
        self._terminal = terminal
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._problems: dict[str, str | None] = {}  # those that a full disk kept out of scan.json
        self._receiving: set[str] = set()  # scans that an upload is being put into
        self._admitting = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._rewarming: asyncio.Task[None] | None = None
        self._closing = False

    async def warm_up(self) -> None:
        with self._terminal.progress() as listener:
            await self.worker.warm_up(listener)

    async def resume(self) -> None:
        """Takes up the work that an earlier server had promised."""
        folders = {scan["id"]: self.library.folder(scan["id"]) for scan in self.library.listing()}
        marks = {scan_id: mark for scan_id, folder in folders.items() if (mark := read_mark(folder))}
        for scan_id, mark in sorted(marks.items(), key=lambda entry: entry[1].since):
            if mark.crashes < limits.CRASHES:
                await self._queue(scan_id, mark)
            else:
                write_mark(folders[scan_id], None)
                with contextlib.suppress(UserError, OSError):
                    folders[scan_id].update(problem=_GIVEN_UP)

    async def describe(self, scan_id: str) -> dict[str, Any]:
        """scan.json, with what only the box knows."""
        job = self.jobs.get(scan_id)  # if it ends meanwhile, the record may be from before its end
        return self._up_to_date(await asyncio.to_thread(self.library.fields, scan_id), job)

    async def describe_all(self) -> list[dict[str, Any]]:
        jobs = dict(self.jobs)
        return [self._up_to_date(scan, jobs.get(scan["id"])) for scan in await asyncio.to_thread(self.library.listing)]

    async def start_live(self, caller: Caller, add_to: str | None = None) -> str:
        async with self._admitting:
            await self._forget_false_start(caller)
            folder = await self.addable(add_to) if add_to else None
            await self._make_way(caller)
            self.check_queue()
            self.library.check_room()
            await self.worker.warm_up(lambda event: None)
            if add_to and folder:
                scan_id, mark = add_to, Mark(purpose=Purpose.ADD)
            else:
                scan_id, folder = await asyncio.to_thread(self.library.create, self._settings)
                mark = Mark(purpose=Purpose.SCAN)
            clip = await asyncio.to_thread(folder.footage.start_recording)
            phone = Phone(caller.link, caller.sender, folder.footage.path(clip))
            self._begin(scan_id, Job(Live(folder.path, clip), mark, self.worker, self._turn, phone))
            return scan_id

    async def reconnect(self, scan_id: str, caller: Caller) -> None:
        phone = self._live_phone(scan_id)
        if caller.must_ask(phone):
            raise Refusal(HTTPStatus.LOCKED, "Another device is filming this scan.")
        await phone.reconnect(caller.link, caller.sender)

    def phone(self, scan_id: str, sender: str) -> Phone:
        """The live scan's phone, if it is still that sender."""
        phone = self._live_phone(scan_id)
        if phone.sender != sender:
            raise Refusal(HTTPStatus.LOCKED, "Another device has taken over this scan.")
        return phone

    async def start_upload(self, sources: list[Path], name: str | None) -> str:
        """Returns once the footage is in a new scan, on the disk. The sources are then no longer needed."""
        with self.library.draft(self._settings, name) as draft:
            await _keep(draft, sources)
            async with self._admitting:
                self.check_queue()
                await asyncio.to_thread(write_mark, draft, mark := Mark(purpose=Purpose.SCAN))
                scan_id = self.library.adopt(draft)
                self._begin(scan_id, Job(Refine(self.library.folder(scan_id).path), mark, self.worker, self._turn))
                return scan_id

    async def add_upload(self, scan_id: str, sources: list[Path]) -> None:
        async with self._admitting:
            folder = await self.addable(scan_id)
            self.check_queue()
            self._receiving.add(scan_id)
        try:
            await _keep(folder, sources)
            async with self._admitting:
                await self._queue(scan_id, Mark(purpose=Purpose.ADD))
        finally:
            self._receiving.remove(scan_id)

    async def start_refining(self, scan_id: str) -> None:
        async with self._admitting:
            record = await asyncio.to_thread(self._idle(scan_id).record)
            self.check_queue()
            self.library.check_room()
            again = Purpose.ADD if record.awaits_reading else Purpose.IMPROVE
            await self._queue(scan_id, Mark(purpose=again if record.finished else Purpose.SCAN))

    async def drop_footage(self, scan_id: str) -> None:
        async with self._admitting:
            await asyncio.to_thread(self._idle(scan_id).footage.drop)

    async def cancel(self, scan_id: str) -> None:
        """Ends the work on a scan, which keeps the scene that it had."""
        self.library.folder(scan_id)
        if job := self.jobs.get(scan_id):
            job.cancelled = True
        await self._stop(scan_id)

    async def delete(self, scan_id: str) -> None:
        async with self._admitting:
            self.library.deletable(scan_id)
            if scan_id in self._receiving:
                raise Refusal(HTTPStatus.CONFLICT, "An upload is being put into that scan. Try again in a moment.")
            await self.cancel(scan_id)
            await asyncio.to_thread(self.library.delete, scan_id)
            self._problems.pop(scan_id, None)
        await self.streams.forget(scan_id)
        await self.exports.forget(scan_id)

    async def aclose(self) -> None:
        """Saves what there is of every scan."""
        self._closing = True
        try:
            await asyncio.gather(*(self._stop(scan_id, _STOPPED) for scan_id in self.jobs))
        finally:
            await self.worker.close()

    async def addable(self, scan_id: str) -> ScanFolder:
        folder = self._idle(scan_id)
        if (await asyncio.to_thread(folder.record)).state is not State.DONE:
            raise Refusal(HTTPStatus.CONFLICT, "Only a finished scan can be added to. Finish this one first.")
        return folder

    def check_queue(self) -> None:
        if self._closing:
            raise _busy("The box is shutting down.")
        if len(self.jobs) > limits.WAITING_JOBS:
            raise _busy(f"{limits.WAITING_JOBS} scans are already waiting for the box. Try again later.")

    def _idle(self, scan_id: str) -> ScanFolder:
        folder = self.library.editable(scan_id)
        if scan_id in self.jobs or scan_id in self._receiving or folder.has_writer:
            raise Refusal(HTTPStatus.CONFLICT, "That scan is already being worked on.")
        return folder

    def _live_phone(self, scan_id: str) -> Phone:
        self.library.folder(scan_id)
        job = self.jobs.get(scan_id)
        if not (job and job.phone and job.state is State.LIVE):
            raise Refusal(HTTPStatus.CONFLICT, "That scan has ended. It is in the library.")
        return job.phone

    async def _forget_false_start(self, caller: Caller) -> None:
        """A sender that never got our answer asks again. The walk that it began then has no frame, and never will."""
        for scan_id, job in list(self.jobs.items()):
            if caller.sender and job.phone and job.phone.sender == caller.sender and not job.phone.received:
                await self.cancel(scan_id)
                if job.purpose is Purpose.SCAN:
                    await asyncio.to_thread(self.library.delete, scan_id)

    async def _make_way(self, caller: Caller) -> None:
        """A live walk cannot wait its turn. It can only take the place of one that has fallen silent."""
        for scan_id, job in list(self.jobs.items()):
            phone = job.phone if job.state is State.LIVE else None
            silent = phone and len(self.jobs) == 1 and phone.silent_seconds > limits.TAKEOVER_SECONDS
            if not (phone and silent and (caller.sender or not phone.sender)):  # a page may be holding frames
                doing = "taking" if phone else "finishing"
                raise _busy(f"The box is {doing} another scan. Try again when that one is done.")
            if caller.must_ask(phone):
                seconds = f"{phone.silent_seconds:.0f} s"
                raise Refusal(HTTPStatus.LOCKED, f"Another device is in mid-scan, and has sent nothing for {seconds}.")
            await self._stop(scan_id, _REPLACED)

    def _up_to_date(self, scan: dict[str, Any], job: Job | None) -> dict[str, Any]:
        if job := job or self.jobs.get(scan["id"]):
            progress = job.progress | {"state": job.state}
            return scan | {key: progress[key] for key in ("state", "video", "problem")} | {"progress": progress}
        return scan | {"problem": self._problems.get(scan["id"]) or scan["problem"], "video": False, "progress": None}

    async def _queue(self, scan_id: str, mark: Mark) -> None:
        folder = self.library.folder(scan_id)
        await asyncio.to_thread(write_mark, folder, mark)
        scene = await asyncio.to_thread(read_cached_stream, folder)
        if self._closing:  # the next server finds the mark
            return
        self._begin(scan_id, job := Job(Refine(folder.path), mark, self.worker, self._turn))
        job.audience.feed(scene)  # to look at while it waits

    def _begin(self, scan_id: str, job: Job) -> None:
        job.audience.tell(purpose=job.purpose, ahead=len(self.jobs))
        self.jobs[scan_id] = job
        self._runs[scan_id] = asyncio.create_task(self._run(scan_id, job))

    async def _stop(self, scan_id: str, warning: str | None = None) -> None:
        if job := self.jobs.get(scan_id):
            run = self._runs[scan_id]
            await job.interrupt(warning if job.state is State.LIVE else None)
            await asyncio.wait([run])

    async def _run(self, scan_id: str, job: Job) -> None:
        try:
            await job.run(self._terminal.progress)
        finally:
            state = await asyncio.to_thread(job.settle)
            self._problems[scan_id] = None if job.recorded else job.problem
            del self.jobs[scan_id], self._runs[scan_id]
            job.audience.tell(state=state, problem=job.problem)
            job.audience.close()
            for ahead, waiting in enumerate(self.jobs.values()):
                waiting.audience.tell(ahead=ahead)
        with contextlib.suppress(UserError, OSError):
            if job.problem:
                self._terminal.problem(job.folder.path, job.problem)
            elif not job.cancelled:
                self._terminal.summary(job.folder)
        if not (self.worker.alive or self._closing):
            self._rewarming = asyncio.create_task(self._rewarm())

    async def _rewarm(self) -> None:
        with contextlib.suppress(UserError):  # the next scan tries again, and reports it
            await self.worker.warm_up(lambda event: None)


async def _keep(folder: ScanFolder, sources: list[Path]) -> None:
    await call(f"{__package__}.jobs.intake:keep_all", folder.path, sources)


def _busy(sentence: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, sentence)
