"""The tutorial's commands, typed into a shell as a reader types them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from documented import DOCS, assert_shown

from slotsim.backend.cache import cache_root
from slotsim.backend.releases import locate
from slotsim.backend.vllm.record import RECORD

ON_SGLANG, ON_VLLM = (DOCS / "tutorial.md").read_text().split("## The same on vLLM\n")


@pytest.mark.slow
@pytest.mark.sglang
def test_the_tutorial_goes_from_red_to_green(tmp_path):
    (tmp_path / "gitconfig").write_text("[user]\nname = reader\nemail = none\n[gc]\nauto = 0\n")
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SLOTSIM_CACHE": str(cache_root()),
        "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
        "LAST_FOLDER": str(tmp_path / "folder"),
    }
    folder, output, statuses = tmp_path, "", []
    for language, text in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", ON_SGLANG):
        if language == "text":
            assert_shown(text.splitlines(), output)
            continue
        script = f"""trap 'pwd > "$LAST_FOLDER"' EXIT\n{text}"""
        done = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == int("# exits with 1" in text), (text, done.stdout, done.stderr)
        folder, output = (tmp_path / "folder").read_text().strip(), done.stdout
        statuses.append(done.returncode)
    assert 1 in statuses and statuses[-1] == 0


@pytest.mark.vllm
def test_the_edit_of_vllm_fits_its_release():
    (release,) = re.findall(r"--backend vllm --engine (\S+)", ON_VLLM)
    ((line, file),) = re.findall(r"sed -i 's/(.*)/pass/' (\S+)", ON_VLLM)
    assert (locate(RECORD, release) / file).read_text().count(line) == 1
