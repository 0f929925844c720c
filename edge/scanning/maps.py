"""Maps for scans that have none: those of format 1, and those that broke off."""

from ...capture.saved_map import SavedMap
from ...capture.tracking.map.adoption import adopted_map
from ..store.folder import ScanFolder
from ..store.scan import Segment


def map_from_keyframes(folder: ScanFolder, segments: list[Segment]) -> SavedMap:
    return adopted_map(
        [
            (map(folder.with_picture, its.keyframes), {index: pose for index, (_, pose) in its.trajectory.items()})
            for its in segments
        ]
    )
