"""The box without its HTTP: takes scans in, and has the worker do them one at a time."""

import asyncio
import contextlib
import shutil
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
from .library import Library
from .worker.handle import Worker
from .worker.messages import Live, Refine, Setup, Upload

_REPLACED = "The phone vanished, and another scan took this one's place."
_STOPPED = "The box was stopped during the scan."


@dataclass(frozen=True)
class Terminal:
    """How the box shows what it does."""

    progress: Callable[[], AbstractContextManager[Listener]]
    summary: Callable[[ScanFolder], None]
    problem: Callable[[Path, str], None]  # of the scan in that folder


class Box:
    def __init__(self, library: Library, setup: Setup, terminal: Terminal) -> None:
        self.library = library
        self.video_bitrate = setup.video_bitrate
        self.worker = Worker(setup)
        self.exports = Exports(library)
        self.streams = Exports(library)  # apart, so that looking at a scan never waits for a slow export
        self.jobs: dict[str, Job] = {}
        self._settings = setup.settings
        self._terminal = terminal
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._problems: dict[str, str | None] = {}  # those that a full disk kept out of scan.json
        self._admitting = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._rewarming: asyncio.Task[None] | None = None
        self._closing = False

    async def warm_up(self) -> None:
        with self._terminal.progress() as listener:
            await self.worker.warm_up(listener)

    async def describe(self, scan_id: str) -> dict[str, Any]:
        """scan.json, with what only the box knows."""
        job = self.jobs.get(scan_id)  # if it ends meanwhile, the record may be from before its end
        return self._up_to_date(await asyncio.to_thread(self.library.fields, scan_id), job)

    async def describe_all(self) -> list[dict[str, Any]]:
        jobs = dict(self.jobs)
        return [self._up_to_date(scan, jobs.get(scan["id"])) for scan in await asyncio.to_thread(self.library.listing)]

    async def start_live(self, link: Link) -> str:
        async with self._admitting:
            for scan_id, job in list(self.jobs.items()):
                if len(self.jobs) > 1 or not _abandoned(job):
                    doing = "taking" if job.state is State.LIVE else "finishing"
                    raise _busy(f"The box is {doing} another scan. Try again when that one is done.")
                await self._stop(scan_id, _REPLACED)
            self.check_queue()
            await self.worker.warm_up(lambda event: None)
            scan_id, folder = await asyncio.to_thread(self.library.create, self._settings)
            self._begin(scan_id, Job(Live(folder.path), self.worker, self._turn, Phone(link)))
            return scan_id

    async def reconnect(self, scan_id: str, link: Link) -> None:
        self.library.folder(scan_id)
        job = self.jobs.get(scan_id)
        if not (job and job.phone and job.state is State.LIVE):
            raise Refusal(HTTPStatus.CONFLICT, "That scan has ended. It is in the library.")
        await job.phone.reconnect(link)

    async def start_upload(self, files: Path, source: Path, name: str | None) -> str:
        """`source` is the folder `files`, or a file in it. They may carry location tags, so they are not kept."""
        async with self._admitting:
            self.check_queue()
            scan_id, folder = await asyncio.to_thread(self.library.create, self._settings, name)
            self._begin(scan_id, Job(Upload(folder.path, source), self.worker, self._turn), files)
            return scan_id

    async def start_refining(self, scan_id: str) -> None:
        async with self._admitting:
            folder = self.library.folder(scan_id)
            if scan_id in self.jobs or folder.has_writer:
                raise Refusal(HTTPStatus.CONFLICT, "That scan is already being worked on.")
            self.check_queue()
            self.library.check_room()
            self._begin(scan_id, Job(Refine(folder.path), self.worker, self._turn))

    async def delete(self, scan_id: str) -> None:
        async with self._admitting:
            self.library.deletable(scan_id)
            if job := self.jobs.get(scan_id):
                job.discarded = True
            await self._stop(scan_id)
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

    def check_queue(self) -> None:
        if self._closing:
            raise _busy("The box is shutting down.")
        if len(self.jobs) > limits.WAITING_JOBS:
            raise _busy(f"{limits.WAITING_JOBS} scans are already waiting for the box. Try again later.")

    def _up_to_date(self, scan: dict[str, Any], job: Job | None) -> dict[str, Any]:
        if job := job or self.jobs.get(scan["id"]):
            progress = job.progress | {"state": job.state}
            return scan | {key: progress[key] for key in ("state", "video", "problem")} | {"progress": progress}
        return scan | {"problem": self._problems.get(scan["id"]) or scan["problem"], "video": False, "progress": None}

    def _begin(self, scan_id: str, job: Job, files: Path | None = None) -> None:
        self.jobs[scan_id] = job
        self._runs[scan_id] = asyncio.create_task(self._run(scan_id, job, files))

    async def _stop(self, scan_id: str, warning: str | None = None) -> None:
        if job := self.jobs.get(scan_id):
            run = self._runs[scan_id]
            await job.interrupt(warning if job.state is State.LIVE else None)
            await asyncio.wait([run])

    async def _run(self, scan_id: str, job: Job, files: Path | None) -> None:
        try:
            await job.run(self._terminal.progress)
        finally:
            if files:
                await asyncio.to_thread(shutil.rmtree, files)
            state = await asyncio.to_thread(job.settle)
            self._problems[scan_id] = None if job.recorded else job.problem
            del self.jobs[scan_id], self._runs[scan_id]
            job.audience.tell(state=state, problem=job.problem)
            job.audience.close()
        with contextlib.suppress(UserError, OSError):  # the log may be on the disk that is full
            if job.problem:
                self._terminal.problem(job.folder.path, job.problem)
            elif not job.discarded:
                self._terminal.summary(job.folder)
        if not (self.worker.alive or self._closing):
            self._rewarming = asyncio.create_task(self._rewarm())

    async def _rewarm(self) -> None:
        with contextlib.suppress(UserError):  # the next scan tries again, and reports it
            await self.worker.warm_up(lambda event: None)


def _abandoned(job: Job) -> bool:
    return job.state is State.LIVE and job.phone is not None and job.phone.silent_seconds > limits.TAKEOVER_SECONDS


def _busy(sentence: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, sentence)
