"""TensorRT engines, each built once and checked first: some versions build wrong ones without a word."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from ...capture.arrays import Floats
from ...capture.atomic import replacing
from ..messages import brief
from .runtime import OnnxRunner, Runner, Shape

TOLERANCE = 0.02  # mean difference from ONNX Runtime on the CPU, over its mean output
_VERDICT, _PLAN = ".json", ".plan"


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "walksplat", "engines")


def forget_failures() -> None:
    """So that they are tried again. Otherwise they are not, for each try takes minutes."""
    for verdict in _folder().glob(f"*{_VERDICT}"):
        if not verdict.with_suffix(_PLAN).exists():
            verdict.unlink(missing_ok=True)


class EngineStore:
    """For one model. A RuntimeError says why there is no engine."""

    def __init__(self, model: Path, find_half: Callable[[], Path | None], announce: Callable[[str], None]) -> None:
        """`find_half` gives the model's fp16 twin, if it has one. It is called only when an engine must be built."""
        import torch

        from . import engine

        self.precisions: set[str] = set()  # of the engines handed out
        self.version = engine.VERSION
        self._model, self._find_half, self._announce = model, find_half, announce
        with model.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        gpu = torch.cuda.get_device_properties(0)
        self._identity = [digest, engine.VERSION, gpu.name, gpu.major, gpu.minor, gpu.multi_processor_count]

    def engine(self, shape: Shape) -> Runner:
        from .engine import Engine

        _folder().mkdir(parents=True, exist_ok=True)
        stem = _folder() / hashlib.sha256(repr([*self._identity, shape]).encode()).hexdigest()[:24]
        verdict, plan = stem.with_suffix(_VERDICT), stem.with_suffix(_PLAN)
        with FileLock(_folder() / "lock"):
            if verdict.exists() and not plan.exists():
                raise RuntimeError(f"{json.loads(verdict.read_text())['problem']} (`walksplat doctor` tries again)")
            with suppress(OSError, ValueError, KeyError, RuntimeError):  # not built yet, or damaged since
                found, stored = json.loads(verdict.read_text()), plan.read_bytes()
                if found["sha256"] == hashlib.sha256(stored).hexdigest():
                    runner = Engine(stored, shape)
                    self.precisions.add(found["precision"])
                    return runner
            return self._build(shape, verdict, plan)

    def _build(self, shape: Shape, verdict: Path, plan: Path) -> Runner:
        from .engine import Engine, build

        pixels = _trial_picture(shape)
        expected, problems = OnnxRunner(self._model)(pixels), []
        plan.unlink(missing_ok=True)
        _record(verdict, problem="its last build ended the process")  # a crash must not come back at every start
        try:
            for precision, source in self._sources():
                self._announce(f"Building a TensorRT engine ({shape[1]}x{shape[0]}, {precision}), once: minutes")
                try:
                    runner = Engine(built := build(source, shape), shape)
                    difference = _checked_difference(runner(pixels), expected)
                except (RuntimeError, ValueError, TypeError) as error:  # the last: its bindings got no object
                    problems.append(f"{precision}: {brief(error)}")
                    continue
                with replacing(plan) as temporary:
                    temporary.write_bytes(built)
                _record(verdict, precision=precision, difference=difference, sha256=hashlib.sha256(built).hexdigest())
                self.precisions.add(precision)
                return runner
        except BaseException:
            verdict.unlink()
            raise
        _record(verdict, problem="; ".join(problems))
        raise RuntimeError("; ".join(problems))

    def _sources(self) -> Iterator[tuple[str, Path]]:
        if half := self._find_half():
            yield "fp16", half
        yield "the file's precision", self._model


def _record(verdict: Path, **fields: object) -> None:
    with replacing(verdict) as temporary:
        temporary.write_text(json.dumps(fields))


def _checked_difference(found: Floats, expected: Floats) -> float:
    difference = float(np.abs(found.reshape(expected.shape) - expected).mean() / np.abs(expected).mean())
    if not difference <= TOLERANCE:  # which is true of NaN too
        raise RuntimeError(f"its engine differs from ONNX Runtime by {difference:.1%}")
    return difference


def _trial_picture(shape: Shape) -> Floats:
    """Blocks on a chequered floor, already normalised. On mere noise a net's answer would be unsteady."""
    (height, width), random = shape, np.random.default_rng(0)
    y, x = np.mgrid[-0.4 : 0.6 : height * 1j, -0.5 : 0.5 : width * 1j]
    depth = 1 / np.maximum(y, 0.05)
    chequers = np.sin(9 * x * depth) * np.sin(4 * depth) > 0
    picture = np.where(y > 0.05, chequers - 0.8, 1 - y)[..., None] * np.array([0.7, 0.9, 1.2])
    for near in np.linspace(0.1, 0.5, 6):
        left, foot, side = int(random.uniform(0, 0.8) * width), int((0.4 + near) * height), int(0.6 * near * height)
        picture[foot - side : foot, left : left + side] = random.uniform(-1.5, 1.5, 3)
    planes = cv2.GaussianBlur(picture, (0, 0), 1.0).transpose(2, 0, 1)
    return np.ascontiguousarray(planes[None], np.float32)
