"""Commands in awkward surroundings: output that nobody takes, and nowhere to write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from walksplat.edge import kernel_cache
from walksplat.edge.store.folder import ScanFolder

CHATTER = """
import pathlib, sys
from walksplat.edge.output import never_block
never_block()
for number in range(int(sys.argv[2])):
    print(number, "." * 99, file=sys.stderr if number % 2 else sys.stdout)
pathlib.Path(sys.argv[1]).touch()
"""


def chatter(tmp_path, lines):
    command = [sys.executable, "-c", CHATTER, tmp_path / "done", str(lines)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


@pytest.mark.parametrize("closed", [False, True])
def test_work_goes_on_and_ends_well_when_nobody_takes_its_output(tmp_path, closed):
    with chatter(tmp_path, 9000) as process:
        if closed:
            process.stdout.close()
        assert process.wait(60) == 0 and (tmp_path / "done").exists()


def test_output_that_is_taken_is_whole_and_in_order(tmp_path):
    with chatter(tmp_path, 1500) as process:
        assert [int(line.split()[0]) for line in process.stdout] == list(range(1500))


def test_an_export_into_a_closed_pipe_still_stores_the_scale(tmp_path):
    scan = shutil.copytree(Path(__file__).parent / "store/format-1/done", tmp_path / "scan")
    command = [Path(sys.executable).with_name("walksplat"), "export", scan, tmp_path / "a.ply", "--scale=2"]
    with subprocess.Popen([*command, "--crop=none"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0 and ScanFolder.open(scan).record().scale == 2


def test_a_read_only_install_and_home_get_a_private_kernel_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # nobody can make a folder under it, not even root
    monkeypatch.setattr(kernel_cache, "__file__", str(tmp_path / "file/edge/kernel_cache.py"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))

    def provided():
        monkeypatch.setenv("NUMBA_CACHE_DIR", "")
        kernel_cache.provide_kernel_cache()
        return Path(os.environ["NUMBA_CACHE_DIR"])

    first = provided()
    assert first == provided() and first.parent == tmp_path and first.stat().st_mode & 0o777 == 0o700
    first.chmod(0o777)  # now anyone could put code there
    assert provided() not in (first, Path())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert provided() == Path()
