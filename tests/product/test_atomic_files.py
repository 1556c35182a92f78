import os
import stat

import pytest

import cnndsl
from cnndsl.errors import FileError
from cnndsl.files import Ledger, note_read, write_bytes, writing

resource = pytest.importorskip("resource")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.safetensors").write_bytes(b"old")
    return tmp_path / "old.safetensors"


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("fault", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_write_leaves_only_the_old_file(old, fault):
    with pytest.raises(fault), writing(old) as draft:
        draft.write_bytes(b"half")
        raise fault
    assert contents(old.parent) == {old.name: b"old"}


def test_a_disk_that_fills_up_loses_nothing(old):
    model = cnndsl.parse("dense 100")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, before[1]))
    try:
        with pytest.raises(FileError, match=r"cannot write .*old\.safetensors"):
            model.save(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert contents(old.parent) == {old.name: b"old"}


def test_a_folder_is_not_replaced(old):
    (folder := old.with_name("folder")).mkdir()
    with pytest.raises(FileError, match="directory"):
        write_bytes(folder, b"new")
    assert set(old.parent.rglob("*")) == {old, folder}


def test_a_file_is_not_taken_for_a_folder(old):
    with pytest.raises(FileError, match="cannot write"):
        write_bytes(old / "inner", b"new")
    assert old.read_bytes() == b"old"


def test_a_link_is_written_through_and_permissions_are_kept(old):
    old.chmod(0o600)
    link = old.with_name("link")
    link.symlink_to(old)
    write_bytes(link, b"new")
    assert link.is_symlink()
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_bytes(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_missing_folders_are_made(tmp_path):
    write_bytes(tmp_path / "a" / "b" / "file", b"new")
    assert contents(tmp_path / "a" / "b") == {"file": b"new"}


def test_files_without_inode_numbers_are_told_apart(old, monkeypatch):
    (source := old.with_name("source")).write_text("read")
    real = os.stat

    def without_inode(*arguments, **settings):
        mode, _, *others = real(*arguments, **settings)
        return os.stat_result((mode, 0, *others))

    monkeypatch.setattr(os, "stat", without_inode)
    with Ledger().open():
        note_read([source])
        write_bytes(old, b"new")
        with pytest.raises(FileError, match="one of the inputs"):
            write_bytes(source, b"lost")
    assert (old.read_text(), source.read_text()) == ("new", "read")
