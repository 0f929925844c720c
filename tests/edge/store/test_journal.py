import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.needs import ROOT
from support.scans import (
    CAMERA,
    assert_same_scan,
    frame_at,
    keyframe_at,
    pose_at,
    segment_of,
    tracked_at,
    write_journal,
)
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import Similarity
from walksplat.capture.keyframe import Correction, Placement, Solution, Tracked
from walksplat.edge.store.record import State
from walksplat.edge.store.scan import Scan

MOVE = Similarity(Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), np.array([1.0, 2.0, -3.0]), 1.7)

ENDLESS_SCAN = """
import itertools, pathlib, sys
from support.scans import frame_at, tracked_at
from walksplat.edge.store.folder import ScanFolder

folder = ScanFolder.open(pathlib.Path(sys.argv[1]))
with folder.writing(), folder.journal() as journal:
    for index in itertools.count():
        journal.add(frame_at(index), tracked_at(index))
        print(index, flush=True)
"""


def moved(indices):
    return {index: Correction(0, MOVE.pose(pose_at(index)), MOVE.scale) for index in indices}


def test_a_killed_process_loses_no_frame_that_it_had_added(folder):
    command = [sys.executable, "-c", ENDLESS_SCAN, folder.path]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE) as child:
        try:
            assert all(child.stdout.readline() for _ in range(30))
            assert folder.record().state is State.LIVE
        finally:
            child.kill()
        added = 30 + len(child.stdout.readlines())
    assert folder.record().state is State.INTERRUPTED
    with folder.writing():
        scan = folder.load()
    kept = len(scan.segments[0].trajectory)
    assert kept >= added
    assert_same_scan(scan, Scan([segment_of(range(kept))]))


def test_a_journal_cut_anywhere_gives_its_whole_lines(folder):
    write_journal(folder, 5)
    path = folder.path / "journal.jsonl"
    whole = path.read_bytes()
    for length in range(0, len(whole), 211):
        path.write_bytes(whole[:length])
        lines = whole[:length].count(b"\n")
        assert_same_scan(folder.load(), Scan([segment_of(range(lines))] if lines else []))


def test_a_picture_lost_to_a_power_cut_costs_only_its_keyframe(folder):
    write_journal(folder, 7)
    folder.keyframe_path(6).write_bytes(b"")
    assert [keyframe.frame.index for keyframe in folder.load().segments[0].keyframes] == [0, 3]


def test_a_full_disk_is_reported_and_spoils_nothing(folder, full_disk):
    with folder.journal() as journal:
        for index in range(4):
            journal.add(frame_at(index), tracked_at(index))
        with full_disk((folder.path / "journal.jsonl").stat().st_size + 20), pytest.raises(OSError):
            journal.add(frame_at(4), tracked_at(4))
        journal.add(frame_at(5), tracked_at(5))
    assert_same_scan(folder.load(), Scan([segment_of([0, 1, 2, 3, 5])]))


def test_segments_come_largest_first_and_unposed_frames_have_no_pose(folder):
    with folder.journal() as journal:
        for index in range(12):
            journal.add(frame_at(index), Tracked(None, CAMERA) if index == 2 else tracked_at(index, int(index > 2)))
    assert_same_scan(folder.load(), Scan([segment_of(range(3, 12), 1), segment_of(range(2))]))


def test_corrections_carry_ordinary_frames_and_anchors_and_join_segments(folder):
    camera = replace(CAMERA, focal=61.0)
    with folder.journal() as journal:
        for index in range(9):
            journal.add(frame_at(index), tracked_at(index, int(index > 5)))
        journal.add(frame_at(9), Tracked(None, CAMERA, corrections=moved([0, 3, 6])))
        journal.add(frame_at(10), Tracked(Placement(0, MOVE.pose(pose_at(10))), camera))
    (segment,) = folder.load().segments
    assert list(segment.trajectory) == [*range(9), 10]
    for index, (_, pose) in segment.trajectory.items():
        np.testing.assert_allclose(pose, MOVE.pose(pose_at(index)), atol=1e-9)
    for keyframe in segment.keyframes:
        assert keyframe.camera == camera
        depths = keyframe_at(keyframe.frame.index).sparse_depths
        np.testing.assert_allclose(keyframe.sparse_depths, MOVE.scale * depths, rtol=1e-6)


def test_the_trackers_last_word_is_kept(folder):
    placements = {index: Placement(0, MOVE.pose(pose_at(index))) for index in range(5)}
    anchors = {index: (np.array([[5.0, 6.0]]), np.array([7.0])) for index in (0, 3)}
    with folder.journal() as journal:
        for index in range(5):
            journal.add(frame_at(index), Tracked(None, CAMERA) if index == 1 else tracked_at(index))
        journal.finish(Solution(Tracked(None, CAMERA, corrections=moved([0, 3])), placements, anchors))
    (segment,) = folder.load().segments
    for index, placement in placements.items():
        assert segment.trajectory[index][0] == index / 30
        np.testing.assert_allclose(segment.trajectory[index][1], placement.world_from_camera, atol=1e-9)
    assert [keyframe.sparse_depths.tolist() for keyframe in segment.keyframes] == [[7], [7]]


def test_numpys_numbers_and_a_stray_infinite_anchor_are_taken(folder):
    camera = Camera(np.int64(64), np.int64(48), np.float32(60))
    keyframe = replace(keyframe_at(3), camera=camera, sparse_depths=np.r_[np.inf, np.nan, np.ones(18)])
    with folder.journal() as journal:
        journal.add(replace(frame_at(3), index=np.int64(3)), Tracked(None, camera, keyframes=[keyframe]))
    (loaded,) = folder.load().segments[0].keyframes
    assert (loaded.camera, len(loaded.sparse_points)) == (camera, 18)
