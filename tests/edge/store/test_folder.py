import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.scans import small_scan, write_journal
from walksplat.capture.errors import UserError
from walksplat.edge.settings import Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.store.record import State


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def assert_refused(path, cause):
    before = contents(path)
    with pytest.raises(UserError, match=cause):
        ScanFolder.create(path, Settings())
    assert contents(path) == before


def test_a_new_scan_is_named_after_its_folder_and_keeps_its_settings(folder):
    record = ScanFolder.open(folder.path).record()
    assert (record.name, record.settings, record.format) == ("séjour 1", Settings(holdout=8), 2)


def test_a_finished_scan_is_not_overwritten(finished):
    assert_refused(finished.path, "another scan")


@pytest.mark.parametrize("state", [State.LIVE, State.INTERRUPTED, State.FAILED])
def test_an_attempt_is_reused_only_if_it_kept_nothing(folder, state):
    folder.update(state=state)
    write_journal(folder, 0)
    with folder.writing():
        assert_refused(folder.path, "another scan")
    again = ScanFolder.create(folder.path, Settings(), "again")
    assert again.record().name == "again"
    write_journal(again, 1)
    again.update(state=state)
    assert_refused(folder.path, "another scan")


@pytest.mark.parametrize("name", ["images/a.jpg", "scene.ply", "sparse/0/cameras.bin", "thumbnail.jpg", "scan.json"])
def test_other_peoples_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert_refused(tmp_path, "Choose another folder")


def test_unrelated_files_and_their_folders_permissions_are_left_alone(tmp_path):
    (tmp_path / "walk.mp4").write_text("mine")
    tmp_path.chmod(0o755)
    ScanFolder.create(tmp_path, Settings()).save(small_scan())
    assert (tmp_path / "walk.mp4").read_text() == "mine"
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    with pytest.raises(UserError, match="is a file"):
        ScanFolder.create(tmp_path / "walk.mp4", Settings())


def test_only_the_owner_can_read_a_scan(folder):
    def exposed():
        return [path for path in (folder.path, *folder.path.rglob("*")) if path.stat().st_mode & 0o077]

    with folder.writing():
        write_journal(folder, 4)
        assert not exposed()
        folder.save(small_scan())
    assert not exposed()


def test_a_scan_runs_only_while_it_has_a_writer_and_has_only_one(folder):
    with folder.writing():
        assert folder.record().state is State.LIVE
        with pytest.raises(UserError, match="Another walksplat"), ScanFolder.open(folder.path).writing():
            pass
    assert folder.record().state is State.INTERRUPTED


def test_a_finished_scan_is_done_again_when_its_improver_vanishes(finished):
    with finished.writing():
        assert finished.update(state=State.FINISHING).state is State.FINISHING
    assert finished.record().state is State.DONE


def test_a_scan_that_was_saved_half_fitted_is_never_taken_for_done(folder):
    folder.save(small_scan())
    folder.update(state=State.INTERRUPTED)
    assert folder.update(state=State.FINISHING).state is State.INTERRUPTED


def test_updates_at_once_lose_nothing(folder):
    def count_up(field, value):
        for step in range(1, 11):
            assert getattr(ScanFolder(folder.path).update(**{field: value(step)}), field) == value(step)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_up, ["name", "scale", "device"], [str, float, str]))
    record = folder.record()
    assert (record.name, record.scale, record.device) == ("10", 10, "10")


@pytest.mark.parametrize(
    "change",
    [
        {"scale": 0},
        {"scale": float("nan")},
        {"name": ""},
        {"name": "x" * 201},
        {"name": "\ud800"},
        {"crop": {"min": [0, 0, 0], "max": [1, 0, 1]}},
        {"crop": {"min": [0, 0, 0], "max": [1, 1, float("inf")]}},
    ],
)
def test_a_bad_value_changes_nothing(folder, change):
    before = folder.record()
    with pytest.raises(UserError, match=next(iter(change))):
        folder.update(**change)
    assert folder.record() == before


def test_text_that_quotes_an_undecodable_file_name_is_stored(folder):
    warning = os.fsdecode(b"caf\xe9.jpg cannot be decoded")
    assert folder.update(warnings=[warning], problem=warning).warnings == ["caf?.jpg cannot be decoded"]


def test_the_record_says_whether_the_size_is_a_guess(folder):
    def stored():
        return json.loads((folder.path / "scan.json").read_text())

    assert stored()["scale"] is None and "guess" in stored()["size"]
    folder.update(scale=0.5)
    assert stored()["scale"] == 0.5 and "guess" not in stored()["size"]


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder.path / "scan.json").write_text('{"format": 3, "state": {"changed": true}}')
    with pytest.raises(UserError, match=r"format 3.*upgrade"):
        ScanFolder.open(folder.path)


def test_opening_something_else_names_the_cause(tmp_path):
    with pytest.raises(UserError, match=r"no scan\.json"):
        ScanFolder.open(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        ScanFolder.open(tmp_path / "absent")
