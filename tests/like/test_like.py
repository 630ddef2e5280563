"""--like holds what a server sets, draws nothing that it leaves off, and lists the rest."""

import shlex

import pytest
from like import launches

from slotsim.backend.protocol import Target
from slotsim.scenarios.generate.dice import seeded
from slotsim.scenarios.generate.scenarios import draw_scenario
from slotsim.sim.dispatch import run_with
from slotsim.sim.like.imitate import imitate, space_of
from slotsim.sim.like.server import read_server
from slotsim.sim.search.plan import space_for
from slotsim.sim.workers.kept import workers_for

NEWEST = Target(backend="sglang", engine="1.0.1")
SERVE = "sglang serve Qwen/Qwen3.5-27B "
SKIP = "SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK"
SIZES = {"chunked_prefill_size", "mamba_track_interval", "max_total_tokens"}


@pytest.fixture
def like(tmp_path):
    def made(text, target=Target(), **forced):  # noqa: B008
        (tmp_path / "launch.sh").write_text(text)
        return imitate(read_server([str(tmp_path / "launch.sh")], forced), workers_for(target))

    return made


def drawn(made, count, target=Target()):  # noqa: B008
    space = space_for(workers_for(target), space_of(made))
    return [draw_scenario(seeded(0, run), space) for run in range(count)]


def test_a_search_draws_the_sizes_and_no_feature_that_the_command_leaves_off(like):
    made = like(SERVE + "--page-size 16 --enable-mixed-chunk --max-total-tokens 1M")
    assert made.scaled == {"max_total_tokens": 1_000_000}
    held = {"page_size": 16, "enable_mixed_chunk": True}
    held |= {"max_running_requests": "auto", "max_mamba_cache_size": "auto"}
    scenarios = drawn(made, 40)
    for each in scenarios:
        assert {key: each.config[key] for key in each.config.keys() - SIZES} == held
        assert each.sim.model == "mamba" and not each.sim.skip_decode_lock
    assert len({each.config["max_total_tokens"] for each in scenarios}) > 1


def test_a_size_that_is_set_is_scaled_and_not_left_to_the_engine(like):
    made = like(SERVE + "--max-running-requests 256 --max-mamba-cache-size $STATES")
    for each in drawn(made, 10):
        assert each.config["max_running_requests"] <= 8 and each.config["max_mamba_cache_size"] < 99
    assert "max_mamba_cache_size" in made.left_out


def test_a_log_s_sizes_that_the_engine_worked_out_stay_with_the_engine(like):
    made = like(launches.LOG)
    assert made.held["model"] == "mla+mamba" and made.held["enable_mixed_chunk"]
    assert made.held["max_running_requests"] == made.held["max_mamba_cache_size"] == "auto"
    assert "speculative_num_draft_tokens" not in made.held
    assert not made.left_out.keys() & {"dp_size", "enable_hierarchical_cache"}


@pytest.mark.parametrize(
    ("command", "held"),
    [
        (SERVE + "--attention-backend trtllm_mha", {"page_size": 64}),
        (SERVE + "--attention-backend trtllm_mha --page-size 32", {"page_size": 32}),
        ("SGLANG_OPT_MAMBA_SKIP_DECODE_LOCK=1 " + SERVE, {"skip_decode_lock": True}),
        (SERVE + "--speculative-algorithm DFLASH", {"speculative_num_draft_tokens": 4}),
        (SERVE + "--speculative-algorithm NGRAM", {"speculative_num_draft_tokens": 12}),
        (f"ENV {SKIP} 1\nCMD {SERVE}", {"skip_decode_lock": True}),
        (f"export {SKIP}=${{{SKIP}:-1}}\n{SERVE}", {"skip_decode_lock": True}),
        ("sglang serve openai/gpt-oss-20b --disable-hybrid-swa-memory", {"model": "full"}),
    ],
)
def test_what_follows_from_a_command_is_held_too(like, command, held):
    assert held.items() <= like(command).held.items()


def test_set_wins_and_what_the_engine_refuses_is_left_out_with_its_words(like):
    assert like(launches.HYBRID, page_size=4).held["page_size"] == 4
    made = like(SERVE + "--page-size 64 --mamba-radix-cache-strategy no_buffer --enable-lora")
    assert len(made.left_out.keys() & {"page_size", "mamba_radix_cache_strategy"}) == 1
    assert "adapters" in made.left_out["enable_lora"]


def test_no_setting_goes_unmentioned(like):
    flags = "--no-dcp-replicate-q-proj --grammar-backend none --disable-hybrid-swa-memory"
    made = like(f"SGLANG_REQ_WAITING_TIMEOUT=60 {SERVE}{flags}", model="swa")
    named = {"dcp_replicate_q_proj", "grammar_backend", "disable_hybrid_swa_memory"}
    assert named <= made.left_out.keys() and made.held["model"] == "swa"
    assert "SGLANG_REQ_WAITING_TIMEOUT" in made.notes[0] and "full model" not in str(made.notes)


def test_a_setting_at_its_default_goes_over_a_scenario_s_own(cli, tmp_path):
    (tmp_path / "lazy.toml").write_text(
        'events = [{ do = "submit", id = "a", prompt = "1*8", generate = 1 }]\n'
        '[config]\nmamba_radix_cache_strategy = "extra_buffer_lazy"\n'
    )
    command = SERVE + "--mamba-radix-cache-strategy auto"
    done = cli("run", "lazy.toml", "--like", "-", "--json", input=command).json
    assert done["like"]["at_default"] == {"mamba_radix_cache_strategy": "auto"}
    assert done["config"]["mamba_radix_cache_strategy"] == "extra_buffer"


def test_every_form_of_the_report_lists_what_was_left_out_and_no_secret(cli, tmp_path):
    (tmp_path / "<b>.sh").write_text(launches.HYBRID)
    done = cli("fuzz", "--like", "<b>.sh", "--runs", 5, "--json", "--html", "page.html")
    page, document = (tmp_path / "page.html").read_text(), done.json["like"]
    assert done.returncode == 0 and document["held"]["page_size"] == 64
    assert document["scaled"] == {"chunked_prefill_size": 8192}
    assert {"port", "enable_metrics", "SGLANG_ENABLE_SPEC_V2"} <= document["left_out"].keys()
    assert "enable_metrics, port" in page and "&lt;b&gt;.sh" in page
    failed = cli("run", "refusal-leak", "--like", "-", input=launches.HYBRID)
    assert failed.returncode == 1 and "left out: api_key, enable_metrics, port: " in failed.stdout
    assert "hunter2" not in page + done.stdout + failed.stdout
    again = cli(*shlex.split(failed.stdout.partition("replay: slotsim")[2]), "--json").json
    assert again["digest"] in failed.stdout and again["config"]["page_size"] == 64


@pytest.mark.sglang
@pytest.mark.parametrize(
    ("text", "held"),
    [
        (launches.HYBRID, ("mamba", 2, 64, "NEXTN")),
        pytest.param(launches.WINDOW, ("swa", 2, 1, "EAGLE3"), marks=pytest.mark.slow),
        pytest.param(launches.LATENT, ("mla", 8, 64, "EAGLE"), marks=pytest.mark.slow),
        pytest.param(launches.COMPOSE, ("full", 1, 1, None), marks=pytest.mark.slow),
    ],
    ids=["hybrid", "window", "latent", "compose"],
)
def test_sglang_runs_with_the_ranks_the_pages_and_the_speculation(like, text, held):
    made = like(text, NEWEST)
    results = [(each, run_with(workers_for(NEWEST), each)) for each in drawn(made, 3, NEWEST)]
    for scenario, result in results:
        config = result.info.config
        ranks, algorithm = config.get("tp_size", 1), config.get("speculative_algorithm")
        assert (scenario.sim.model, ranks, config["page_size"], algorithm) == held
        assert any("one rank" in words for words in result.info.unchecked) == (ranks > 1)
        assert result.info.tree_core == workers_for(NEWEST).features.tree_cores[-1]
    reached = {name for _, result in results for name in result.reached}
    assert any("draft" in name for name in reached) == (held[3] is not None)


@pytest.mark.sglang
def test_a_variable_picks_the_tree_core(like):
    made = like(f"export SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND=python\n{SERVE}", NEWEST)
    assert made.held["tree_core"] == "python" and "tree_core" not in made.engines_own
    assert not any(each.sim.compare_cores for each in drawn(made, 40, NEWEST))
    made = like(SERVE + "--disable-radix-cache --max-mamba-cache-size $STATES", NEWEST)
    assert "max_mamba_cache_size" in made.left_out
    assert made.held["tree_core"] == "python" and "tree_core" in made.engines_own
