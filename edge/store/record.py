"""scan.json: what a scan is, and how it went."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    computed_field,
    model_validator,
)

from ...capture.errors import UserError
from ...export.options import MAX_SCALE
from ..settings import Settings
from .damage import reading

FORMAT = 2
MAX_NAME_LENGTH = 200


def printable(text: str) -> str:
    """File names need not be valid Unicode, but JSON must be."""
    return text.encode(errors="replace").decode()


_Sentence = Annotated[str, AfterValidator(printable)]
_Scale = Annotated[float, Field(ge=1 / MAX_SCALE, le=MAX_SCALE, strict=True)]


class State(StrEnum):
    LIVE = "live"
    FINISHING = "finishing"
    DONE = "done"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @property
    def running(self) -> bool:
        return self in (State.LIVE, State.FINISHING)


class Stored(BaseModel):
    """Something that is kept as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Counts(Stored):
    frames: NonNegativeInt = 0  # of all the footage
    unread: NonNegativeInt = 0  # of those, which the tracker has not seen
    posed: NonNegativeInt = 0  # in the scene, as are the keyframes and the splats
    keyframes: NonNegativeInt = 0
    splats: NonNegativeInt = 0
    segments: NonNegativeInt = 0


class ClipKind(StrEnum):
    FILE = "file"  # the user's own, which stays where it is
    UPLOAD = "upload"
    LIVE = "live"


class Clip(Stored):
    """One video, set of photos or live walk."""

    number: PositiveInt
    kind: ClipKind
    name: _Sentence
    source: tuple[str, ...] = ()  # of a file, percent-encoded: its absolute path, and its path from the scan's folder
    sha256: str | None = None
    frames: NonNegativeInt | None = None  # of an uploaded video
    warnings: tuple[_Sentence, ...] = ()  # about damage that was found while it was copied
    read: bool = False  # whether the scene was made with it
    dropped: bool = False


class StoredCrop(Stored):
    """A box in scene.ply's axes and units."""

    min: tuple[float, float, float]
    max: tuple[float, float, float]

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if any(low >= high for low, high in zip(self.min, self.max, strict=True)):
            raise ValueError("min must be below max on every axis")
        return self


class StoredView(Stored):
    """Where the viewer opens, in scene.ply's axes and units."""

    position: tuple[float, float, float]
    target: tuple[float, float, float]

    @model_validator(mode="after")
    def _has_direction(self) -> Self:
        if self.position == self.target:
            raise ValueError("position and target must differ")
        return self


class ScanRecord(Stored):
    format: Annotated[int, Field(ge=1, le=FORMAT)] = FORMAT
    state: State
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    finished: AwareDatetime | None = None  # when it last became done
    settings: Settings
    clips: list[Clip] = []
    counts: Counts = Counts()
    timings: dict[str, float] = {}  # seconds, by stage
    device: str | None = None
    depth_model: str | None = None
    warnings: list[_Sentence] = []
    problem: _Sentence | None = None  # why it failed
    scale: _Scale | None = None  # metres per scene unit, once the user has set it
    crop: StoredCrop | None = None
    view: StoredView | None = None

    @property
    def awaits_reading(self) -> bool:
        """Whether there is footage that the scene has not been made with."""
        return not all(clip.read for clip in self.clips)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def size(self) -> str:
        return "a guess: one camera cannot measure size" if self.scale is None else "set by the user"

    @model_validator(mode="after")
    def _has_usable_settings(self) -> Self:
        counts = (self.settings.holdout, self.settings.max_size, self.settings.max_splats)
        if any(count is not None and count < 2 for count in counts):
            raise ValueError("a setting is out of range")
        return self

    def changed(self, **fields: object) -> "ScanRecord":
        """A copy with other values, which are checked: they may come from a user."""
        if unknown := fields.keys() - ScanRecord.model_fields.keys():
            raise TypeError(f"a scan record has no {', '.join(sorted(unknown))}")
        try:
            return ScanRecord.model_validate(dict(self) | fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise UserError(
                f"That {fault['loc'][0] if fault['loc'] else 'value'} is not valid: {fault['msg']}."
            ) from None


class _Versioned(BaseModel):
    format: int


def read_record(path: Path) -> ScanRecord:
    with reading(path):
        text = path.read_bytes()
        if (version := _Versioned.model_validate_json(text).format) > FORMAT:
            raise UserError(
                f"{path} is in scan format {version}, and this walksplat reads format {FORMAT}: upgrade it."
            )
        return ScanRecord.model_validate_json(text)
