"""The options in files, in the shrinker, in Hypothesis, and on backends that do not have them."""

import pytest
from clients.cases import CASES, case
from hypothesis import Phase, find, settings
from toy_backend import Toy

import slotsim
from slotsim.backend.builtin.admission import Admission
from slotsim.backend.protocol import Features, Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.scenarios import fitted
from slotsim.scenarios.generate.space import Space
from slotsim.scenarios.options import options_of
from slotsim.scenarios.simpler import PASSES, size_of
from slotsim.sim.dispatch import run_on

SUBMIT = '{do="submit", id="a", prompt="42", generate=1'


@pytest.mark.parametrize("name", CASES)
def test_each_is_written_back(name):
    assert slotsim.loads(slotsim.dumps(CASES[name])) == CASES[name]


@pytest.mark.parametrize(
    ("events", "tables", "words"),
    [
        ('{do="submit", id="a", prompt="42", generate=-1}', "", "a whole number from 0 to"),
        (SUBMIT + ", n=0}", "", "n cannot be 0. Use a whole number from 1 to 128"),
        (SUBMIT + ', ignore_eos="yes"}', "", "Use true or false"),
        (SUBMIT + ', cache_salt=""}', "", "text in quotes, of 1 to 200 characters"),
        (SUBMIT + ", logprob_start=-1}", "", "logprob_start cannot be -1"),
        (SUBMIT + ", skip_inserts=true}", "", "skip_insert"),
        ('{do="open", session="s"},' + SUBMIT + ', n=2, session="s"}', "", "Remove n, or session"),
        (SUBMIT + ', n=2}, {do="submit", id="a#2", prompt="4", generate=1}', "", "clash"),
        ('{do="submit", id="a", prompt="4*999999", generate=1, n=99}', "", "tokens in all"),
        ('{do="abort_all", id="a"}', "", "unknown key 'id'"),
        ('{do="open", session="s", timeout_ms=0}', "", "timeout_ms cannot be 0"),
        ('{do="open", session="s"}, {do="open", session="s", streaming=false}', "", "two names"),
        (SUBMIT + "}", "[sim]\nwaiting_timeout_ms = -5", "a number from 1 to"),
    ],
)
def test_a_wrong_one_is_refused_with_its_line(events, tables, words):
    with pytest.raises(SlotsimError, match=r"line \d") as error:
        case(events, tables)
    assert words in str(error.value)


def test_abort_all_is_read_as_a_command_line_spells_it():
    assert case('{do="Abort-All"}').events[0].do == "abort_all"


class Strict(Toy):
    """As written for the first release: it offers no option, and would ignore any."""

    features = Features(events=frozenset({"submit", "abort", "open", "close"}))

    def send(self, message):
        assert not options_of(message) and message.do != "abort_all"
        super().send(message)


class Salted(Toy):
    features = Features(events=frozenset({"submit"}), options=frozenset({"cache_salt"}))


@pytest.mark.parametrize("backend", ["toy_backend:Toy", f"{__file__}:Strict"])
@pytest.mark.parametrize("name", CASES)
def test_a_backend_is_not_sent_from_a_file_what_it_did_not_offer(name, backend):
    with pytest.raises(SlotsimError, match="Remove it, or have the backend offer it"):
        slotsim.run(CASES[name], backend=backend)


def test_a_backend_is_sent_what_it_offers():
    assert slotsim.run(CASES["cache-salt"], backend=f"{__file__}:Salted").verdict == "pass"


def test_a_search_sends_none_to_a_backend_that_offers_none(cli):
    tests = __file__.rpartition("/clients/")[0]
    done = cli(
        "fuzz", "--backend", "toy_backend:Toy", "--runs", 60, "--json", env={"PYTHONPATH": tests}
    )
    assert (done.returncode, done.json["runs"]) == (0, 60)
    assert "refused" not in done.stderr and "cache-salt" not in done.stdout


@pytest.mark.parametrize("name", CASES)
def test_a_kept_scenario_is_not_replayed_where_it_is_not_offered(name):
    assert fitted(CASES[name], Space()) is None


def test_hypothesis_draws_them_only_on_request():
    def has_options(scenario):
        return any(options_of(event) or event.do == "abort_all" for event in scenario.events)

    quick = settings(max_examples=40, phases=[Phase.generate])
    found = find(slotsim.strategies.scenarios(options=True), has_options, settings=quick)
    assert slotsim.check(found).verdict == "pass"
    with pytest.raises(Exception, match="No examples"):
        find(slotsim.strategies.scenarios(), has_options, settings=quick)


def test_shrinking_keeps_only_the_options_that_a_finding_needs(monkeypatch):
    real = Admission.match

    def match_without_salt(admission, request):
        request.holding.salt = None
        return real(admission, request)

    monkeypatch.setattr(Admission, "match", match_without_salt)
    scenario = case(
        '{do="submit", id="a", prompt="42*128", generate=0, n=3, ignore_eos=true},'
        '{do="finish", id="a"},'
        '{do="submit", id="b", prompt="42*150", generate=5, cache_salt="x", logprob_start=140,'
        ' skip_insert=true}, {do="finish", id="b"}, {do="abort_all"}',
        "[sim]\nrunning_timeout_ms = 900",
    )
    while simpler := next(
        (
            each
            for candidates in PASSES
            for each in candidates(scenario, Space())
            if size_of(each) < size_of(scenario) and run_on(Target(), each).findings
        ),
        None,
    ):
        scenario = simpler
    assert [options_of(event) for event in scenario.events] == [[], [], ["cache_salt"]]
    assert scenario.sim.running_timeout_ms is None
