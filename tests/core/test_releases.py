"""Fetching a release, from an index of the test's own."""

import zipfile

import pytest

from slotsim import SlotsimError
from slotsim.backend.releases import cache_folder, locate
from slotsim.backend.sglang.record import RECORD


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    path = tmp_path / "sglang-9.9.9-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sglang/srt/managers/scheduler.py", "")
        metadata = "Metadata-Version: 2.1\nName: sglang\nVersion: 9.9.9\nRequires-Dist: absent\n"
        archive.writestr("sglang-9.9.9.dist-info/METADATA", metadata)
        archive.writestr("sglang-9.9.9.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr("sglang-9.9.9.dist-info/RECORD", "")
    return path


def test_a_release_is_fetched_once_and_without_its_dependencies(wheel):
    folder = locate(RECORD, "9.9.9")
    wheel.unlink()
    assert locate(RECORD, "9.9.9") == folder == cache_folder(RECORD) / "9.9.9"
    assert locate(RECORD, str(folder)) == locate(RECORD, str(folder / "sglang")) == folder


def test_a_broken_download_leaves_nothing_half_made(wheel):
    wheel.write_bytes(wheel.read_bytes()[:200])
    with pytest.raises(SlotsimError, match=r"cannot fetch SGLang 9\.9\.9"):
        locate(RECORD, "9.9.9")
    assert list(cache_folder(RECORD).iterdir()) == []
