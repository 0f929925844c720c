"""What a finished scan must say about itself: what its scene lacks, and why."""

from ..store.record import Counts, ScanRecord
from .lifecycle import renewed

# Parts of warnings, by which a later run knows those that it must renew.
WITHOUT_CLIP = "The scan does without it."
_UNREAD, _UNPOSED, _APART = "of the footage were not read.", ", so parts may be missing.", "stretches that never met."
_MEMORY, _SMALLER = "Memory ran out", "px that was asked for"
_MOSTLY = 0.9


def scan_warnings(record: ScanRecord, notes: list[str], out_of_memory: bool, sides: tuple[int, int]) -> list[str]:
    """The record's lasting warnings, then the run's own. `sides` are the long sides that were fitted, and asked for."""
    fresh = [*notes, *_shortfalls(record.counts)]
    if out_of_memory:
        fresh.append(f"{_MEMORY}, so the scene has fewer Gaussians than it should. Free some, or lower --max-size.")
    if sides[0] < sides[1]:
        fresh.append(f"Fitted at {sides[0]} px, not the {sides[1]} {_SMALLER}: the scan has no larger footage.")
    marks = WITHOUT_CLIP, _UNREAD, _UNPOSED, _APART, _MEMORY, _SMALLER
    return list(dict.fromkeys(renewed(record.warnings, marks, fresh)))


def _shortfalls(counts: Counts) -> list[str]:
    warnings, seen = [], counts.frames - counts.unread
    if counts.unread:
        warnings.append(
            f"{counts.unread} of {counts.frames} frames {_UNREAD} Improving or refining uses them, if they are kept."
        )
    if counts.posed < _MOSTLY * seen:
        warnings.append(f"Only {counts.posed} of {seen} frames are in the scene{_UNPOSED}")
    if counts.segments > 1:
        warnings.append(
            f"The walk fell into {counts.segments} {_APART} The scene is one of them, and the others are in segments/."
        )
    return warnings
