import os

import pytest

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import write_text
from ruleshield.training.run_directory import lock_directory


def test_write_text_keeps_mode_and_removes_temporary_file(tmp_path):
    path = tmp_path / "rules.pl"
    path.touch(0o640)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_write_text_rejects_special_file(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with pytest.raises(RuleshieldError, match="not a regular file"):
        write_text(path, "")
    assert path.is_fifo()


def test_lock_directory_removes_stale_temporary_files(tmp_path):
    (tmp_path / "states").mkdir()
    for name in (".checkpoint.npz.71.tmp", "states/.rdq.npz.71.tmp", "notes.tmp", ".notes.tmp"):
        (tmp_path / name).touch()
    with lock_directory(tmp_path):
        assert {path.name for path in tmp_path.rglob("*.tmp")} == {"notes.tmp", ".notes.tmp"}
