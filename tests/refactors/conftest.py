import pytest
from refactors.checkouts import RELEASE, Checkout
from refactors.warm import warm_hosts
from sglang_backend.traffic import every_event

import slotsim

pytest.register_assert_rewrite("refactors.judging")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    with warm_hosts(tmp_path_factory.mktemp("scratch")):
        yield Checkout(tmp_path_factory.mktemp("refactored"))


@pytest.fixture(scope="module")
def digest(checkout):
    return slotsim.run(every_event(), engine=RELEASE).digest
