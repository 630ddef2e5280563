"""Fetching a release, from an index of the test's own."""

import socket
import zipfile

import msgspec
import pytest

from slotsim import SlotsimError
from slotsim.backend import fetch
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


def test_files_that_no_run_reads_are_left_in_the_wheel(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("sglang/kernels.so", "")
        archive.writestr("sglang/table.json", "")
    folder = locate(msgspec.structs.replace(RECORD, unfetched=(".so",)), "9.9.9")
    assert sorted(each.name for each in (folder / "sglang").iterdir()) == ["srt", "table.json"]


def test_a_broken_download_leaves_nothing_half_made(wheel):
    wheel.write_bytes(wheel.read_bytes()[:200])
    with pytest.raises(SlotsimError, match=r"cannot fetch SGLang 9\.9\.9"):
        locate(RECORD, "9.9.9")
    assert list(cache_folder(RECORD).iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["USER", "PREFIX", "REQUIRE_HASHES", "CONSTRAINT", "CONFIG_FILE"])
def test_what_pip_is_set_to_do_for_installs_does_not_break_a_fetch(wheel, monkeypatch, name):
    pins, settings = wheel.with_name("pins.txt"), wheel.with_name("pip.conf")
    pins.write_text("sglang==1.0.1")
    settings.write_text(f"[global]\nrequire-hashes = true\nconstraint = {pins}\n")
    values = {"PREFIX": wheel.parent, "CONSTRAINT": pins, "CONFIG_FILE": settings}
    monkeypatch.setenv(f"PIP_{name}", str(values.get(name, 1)))
    assert RECORD.is_in(locate(RECORD, "9.9.9"))


def test_with_no_wheel_for_this_machine_it_takes_the_python_code_of_another(wheel, monkeypatch):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("sglang/core.so", "")
    wheel.rename(wheel.with_name("sglang-9.9.9-cp37-cp37m-manylinux_2_34_x86_64.whl"))
    monkeypatch.setattr(fetch, "_FOREIGN_PYTHON", "3.7")  # No Python that runs this test.
    folder = locate(RECORD, "9.9.9")
    assert RECORD.is_in(folder) and not list(folder.rglob("*.so"))


def test_the_advice_names_the_cause(wheel, monkeypatch):
    with pytest.raises(SlotsimError, match="has no wheel of it") as missing:
        locate(RECORD, "9.9.8")
    assert "network" not in str(missing.value)
    with socket.socket() as unheard:  # It is ours, and never listens.
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_RETRIES", "1")
        for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{unheard.getsockname()[1]}/")
        with pytest.raises(SlotsimError, match="Check the network"):
            locate(RECORD, "9.9.8")


def test_another_release_is_never_kept_under_the_name_that_was_asked_for(wheel, monkeypatch):
    """uv gives another where the project overrides the version."""
    wrong = cache_folder(RECORD) / "9.9.8"
    locate(RECORD, "9.9.9").rename(wrong)
    with pytest.raises(SlotsimError, match="has no wheel of it"):
        locate(RECORD, "9.9.8")
    real = fetch._download
    monkeypatch.setattr(fetch, "_download", lambda _, *a, **k: real("sglang==9.9.9", *a, **k))
    with pytest.raises(SlotsimError, match=r"the installer gave 9\.9\.9"):
        locate(RECORD, "9.9.7")
    assert list(cache_folder(RECORD).iterdir()) == [wrong]
