import os
from pathlib import Path

import pytest

from islands.archive.filesystem import replace_atomically, write_atomically


def test_failed_replacement_leaves_only_the_original_file():
    path = Path("figure.png")
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        assert temporary_path.suffix == ".png"
        temporary_path.write_bytes(b"partial")
        raise KeyboardInterrupt
    assert list(Path().iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_durable_write_flushes_before_the_rename(monkeypatch):
    path, contents_at_flush = Path("study.json"), []
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda _: contents_at_flush.append(path.read_bytes()))
    write_atomically(path, b"new", durable=True)
    assert (contents_at_flush, path.read_bytes()) == ([b"old"], b"new")
    assert list(Path().iterdir()) == [path]
