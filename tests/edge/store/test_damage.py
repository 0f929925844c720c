"""Scan folders of earlier releases open, and damaged ones are refused in a sentence."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.scans import assert_same_scan, segment_of, small_scan
from walksplat.capture.errors import UserError
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import State
from walksplat.edge.store.scan import Scan

# Written by the first release from support.scans. Never write them again: they stand for users' folders.
FORMAT_1 = Path(__file__).parent / "format-1"
READ_FILES = [
    *(f"done/{name}" for name in ("scan.json", "poses.json", "scene.ply", "images/000003.jpg")),
    "interrupted/journal.jsonl",
]
ODD_VALUES = [b"NaN", b"Infinity", b"1e999", b"1e300", b"1e-320", b"-1", b"0", b"null", b'"x"', b"[]", b"9" * 30]


def test_format_1_opens_and_nothing_is_written():
    before = sorted(FORMAT_1.rglob("*"))
    done, interrupted = ScanFolder.open(FORMAT_1 / "done"), ScanFolder.open(FORMAT_1 / "interrupted")
    record = done.record()
    assert (record.state, record.settings.holdout, record.scale, record.crop.max) == (State.DONE, 8, 0.5, (1, 1, 1))
    assert_same_scan(done.load(), small_scan())
    assert interrupted.record().state is State.INTERRUPTED
    assert_same_scan(interrupted.load(), Scan([segment_of(range(5))]))
    assert sorted(FORMAT_1.rglob("*")) == before


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "copy")


def load(copy, name):
    return ScanFolder.open(copy / name.split("/")[0]).load()


@pytest.mark.parametrize("name", READ_FILES[:4])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "foreign", "nested", "folder"])
def test_a_ruined_file_is_named(copy, name, damage):
    path = copy / name
    whole = path.read_bytes()
    path.unlink()
    if damage == "folder":
        path.mkdir()
    elif damage != "missing":
        other = {"empty": b"", "cut": whole[: len(whole) // 2], "foreign": b'{"a": 1}', "nested": b"[" * 100_000}
        path.write_bytes(other[damage])
    with pytest.raises(UserError, match=path.name) as refusal:
        load(copy, name)
    assert "\n" not in str(refusal.value)


def test_damage_inside_a_journal_is_not_passed_over(copy):
    path = copy / "interrupted/journal.jsonl"
    path.write_bytes(path.read_bytes().replace(b'{"frame":[2', b"?"))
    with pytest.raises(UserError, match=r"journal\.jsonl is damaged"):
        load(copy, "interrupted")


def mutated(whole, is_text, rng):
    if is_text and rng.random() < 0.7:
        number = rng.choice(list(re.finditer(rb"(?<=[\[,: ])-?\d[\d.e-]*", whole)))
        return whole[: number.start()] + rng.choice(ODD_VALUES) + whole[number.end() :]
    start = rng.randrange(len(whole))
    patch = rng.choice([rng.randbytes(4), b"\xff" * 4, b"____", b""])
    return whole[:start] + patch + whole[start + 4 :]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", READ_FILES)
def test_any_change_gives_a_finite_scan_or_a_refusal(copy, name):
    path, rng, refusals = copy / name, random.Random(name), 0
    whole = path.read_bytes()
    for _ in range(100):
        path.write_bytes(mutated(whole, "json" in path.suffix, rng))
        try:
            scan = load(copy, name)
        except UserError:
            refusals += 1
            continue
        for segment in scan.segments:
            assert all(
                np.isfinite(pose).all() and np.isfinite(seconds) for seconds, pose in segment.trajectory.values()
            )
            assert all(np.isfinite(keyframe.sparse_points).all() for keyframe in segment.keyframes)
            assert segment.gaussians is None or np.isfinite(segment.gaussians.means).all()
    assert refusals
