import pytest
from documented import assert_documented

from slotsim.sim.bisect import oldest_first


def test_releases_are_compared_oldest_first_however_they_are_given():
    releases = ["0.5.9", "0.5.22rc1", "0.5.22", "0.5.22.post1", "0.5.23", "1.0.1"]
    assert oldest_first(releases[::-1] * 2) == releases


@pytest.mark.sglang
@pytest.mark.slow
def test_bisect_finds_the_release_that_fixed_it(cli):
    done = cli("bisect", "lazy-donation-starved", "--releases", "0.5.17,0.5.22,0.5.23", "--json")
    assert done.returncode == 1
    assert done.json["releases"] == {"0.5.17": "unsupported", "0.5.22": "fail", "0.5.23": "pass"}
    assert done.json["changes"] == ["fixed in 0.5.23 (0.5.22 fails)"]
    assert_documented("bisect", done.json)
