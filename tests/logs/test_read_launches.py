"""One launch command, in the ways that people write, ship and paste it."""

import json
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs.log_samples import ARGUMENTS, BATCH, POOLS, read

from slotsim.reports.console import plain_text
from slotsim.reports.reading import reading_json, show_reading

ERROR = "AssertionError: Can not alloc mamba cache, try to increase --max-mamba-cache-size\n"
RUN = "python -m sglang.launch_server --model-path org/m"
FLAGS = "--page-size 16 --max-running-requests 8"
WANTED = {"max_running_requests": 8, "page_size": 16}
WORDS = [*RUN.split(), *FLAGS.split()]

COMMANDS = {
    "a list of values": f"{RUN} --cuda-graph-bs 1 2 4 {FLAGS}",
    "quotes": f"""{RUN} --page-size "16" --max-running-requests='8'""",
    "semicolon": f"{RUN} {FLAGS}; other --page-size",
    "ampersand": f"nohup {RUN} {FLAGS}&",
    "redirection": f"{RUN} {FLAGS}>server.log 2>&1 &",
    "redirection in between": f"{RUN} --page-size 16 2> err.log --max-running-requests 8",
    "pipe": f"{RUN} --page-size 16 \\\n--max-running-requests 8 2>&1 | tee --append log",
    "abbreviations": f"{RUN} --page-s 16 --max-running=8",
    "repeated": f"{RUN} --page-size 1 --max-running-requests $N {FLAGS}",
    "serve": f"sglang serve org/m {FLAGS}",
    "serve, over lines": f"uv run sglang serve \\\n  org/m \\\n  {FLAGS}",
    "serve, with a variable": f'sglang serve "$MODEL" --model-type llm {FLAGS}',
    "comments": f"""{RUN} \\
        # it's too small: --page-size 1 \\
        --page-size 16 \\  # raise, or Error: --page-size 2
        `# --page-size 4` \\
        --max-running-requests 8  # --max-running-requests 9""",
    "an old command in a comment": f"{RUN} {FLAGS}\n# {RUN} --page-size 1",
    "root's prompt": f"# {RUN} \\\n> --page-size 16 \\\n> --max-running-requests 8",
    "double spacing": f"{RUN} \\\n\n--page-size 16\n\n--max-running-requests 8",
    "flattened": f"{RUN} \\ --page-size 16\\--max-running-requests 8",
    "json value": f"""{RUN} --json-model-override-args '{{"a": "b --c 1;"}}' {FLAGS}""",
    "json over lines": f"""{RUN} --json-model-override-args '{{\n  "a": 1,\n "b": 2\n}}' {FLAGS}""",
    "placeholders": f"{RUN} --host <my host> --api-key *** ... {FLAGS}",
    "computed elsewhere": f"{RUN} --port $(free-port --from 1) --host `hostname -i` {FLAGS}",
    "powershell": f"$P = 16\n{RUN} `\n  --page-size $P `\n  --max-running-requests 8",
    "cmd": f"set P=16\n{RUN} ^\n  --page-size %P% ^\n  --max-running-requests 8",
    "ps": f"root  41  99.0  1.2 7000 300 pts/0 Sl+ 10:02 5:01 {RUN} --x-json {{}} {FLAGS}".replace(
        "--x-json {}", '--json-model-override-args {"a": 1, "b": 2}'
    ),
    "set -x": f"May 01 10:00:00 node7 bash[991]: + exec {RUN} {FLAGS}",
    "variables": f'export P=16 N="8"\nA="--page-size ${{P}} \\\n --max-running $N"\n{RUN} $A',
    "the command in a variable": f'CMD="{RUN} --page-size 16"\n$CMD --max-running-requests 8',
    "a growing variable": f'A="--page-size 16"\nA="$A --max-running"\nA+=" 8"\n{RUN} $A\nA=',
    "an array": f"""A=(
          --page-size 16  # (it's fine)
          # --page-size 1
        )
        A+=(--max-running-requests "8")
        exec {RUN} "${{A[@]}}" """,
    "a branch": f"if true; then\n P=16\n {RUN} --page-size $P --max-running-requests 8\nfi",
    "make": f"P ?= 16\nserve:\n\t{RUN} --page-size $(P) --max-running-requests 8",
    "docker run": f"""docker run --gpus all --shm-size 32g -p 1:1 -e P=16 \\
        lmsysorg/sglang:latest bash -c "{RUN} \\
        --page-size \\"$P\\" --max-running-requests 8" """,
    "dockerfile": f'ENTRYPOINT ["sglang", "serve", "m"]\nEXPOSE 1\nCMD {json.dumps(FLAGS.split())}',
    "docker inspect": json.dumps({"Entrypoint": WORDS[:3], "Env": [], "Cmd": WORDS[3:]}, indent=2),
    "json on one line": json.dumps({"image": "a rather long name", "command": WORDS}),
    "compose": f"""services:
          llm:
            entrypoint: {RUN}
            restart: always
            command: >-
              --page-size $${{P}}
              --max-running-requests ${{N}}
            environment:
              - P=16
              N: "8"
          other:
            command: sleep --forever""",
    "kubernetes": """containers:
        - name: llm
          command: ["python3", "-m", "sglang.launch_server"]
          args:
          - --cuda-graph-bs
          - "1"
          - "2"
          - "--page-size"  # tuned
          - $(P)
          - --max-running-requests=8
          env:
          - name: P
            value: "16"
        """,
    "kubectl get": """- args:
          - --page-size 16
          - --max-running-requests
          - '8'
          command:
          - sglang
          - serve
          - org/m
          image: x""",
    "kubectl describe": "Command:\n" + "\n".join([*WORDS[:3], "Args:", *WORDS[3:], "State: Up"]),
    "a script in a manifest": f"args:\n- |\n  set -e\n  {RUN} \\\n    {FLAGS}\nports:",
    "systemd": f'Environment="A={FLAGS}"\nExecStart=/opt/bin/{RUN} \\\n  $A\nRestart=always',
    "a python list": f"subprocess.Popen({WORDS!r}, stdout=log)",
    "python with values": """page = 16
        cmd = [
            sys.executable, "-m", "sglang.launch_server",
            "--model-path", os.path.join(root, "m"),
            f"--page-size={page}",
        ]
        cmd += ["--max-running-requests", str(8)]""",
    "python strings": f'launch_server_cmd(\n "{RUN} "\n "--page-size 16 "\n "--max-running 8"\n)',
    "the offline engine": 'sgl.Engine(model_path="m", page_size=16,\n max_running_requests=8)',
    "the offline engine, imported": """from sglang import Engine
        llm = Engine(
            "m",  # it's small (tp=1
            page_size=16,
            # page_size=1,
            max_running_requests=8, ...
        )""",
    "a last value before a pipe": f"{RUN} --page-size 16 --max-running-requests \\\n 8 | tee log",
    "variables set ahead of a loop": f'A=--page-size\nA+=" 16"\nfor i in 1 2; do {RUN} $A '
    "--max-running-requests 8; done",
    "a function's own variable": f"f() {{\n local P=16\n {RUN} --page-size $P --max-running 8\n}}",
    "long runs of one mark": f"{RUN} {FLAGS}\n" + ("\\" * 8000 + "x\n" + "{{" * 4000 + "\n"),
    "inline code": f"I'm on `{RUN} {FLAGS}`, and it's bad.",
    "inline code over lines": f"I ran `{RUN} --page-size 16\n--max-running-requests 8`.",
    "a sentence": f"I'm running {RUN} --page-size 16 and --max-running-requests 8. It's bad.",
    "a fence": f"```bash\n$ {RUN} {FLAGS}\n```",
    "a quotation": f"> {RUN} \\\n> {FLAGS}",
    "html": f"<pre><code>{RUN} --page-size &quot;16&quot; --max-running-requests 8</code></pre>",
    "a benchmark after it": f"{RUN} {FLAGS} &\npython -m sglang.bench_serving \\\n --dp-size 4",
    "a comment like a loop": f"P=16  # value for P in prod\n{RUN} --page-size $P --max-running 8",
    "one command's variable": f"P=16\nA=1 P=4 B=2 \\\n{RUN} --page-size $P --max-running 8",
    "an inner shell's variable": f"P=4\nP=16 sh -c '{RUN} --page-size $P --max-running 8'",
    "a script's variable": f"P=16 ./run.sh\n{RUN} --page-size ${{P:-4}} --max-running 8",
    "a minimal example": f"Minimal working example:\n{RUN} {FLAGS}",
    "a placeholder": "sgl.Engine(model_path=<path>, page_size=16, max_running_requests=8)",
    "a bare path": "sgl.Engine(model_path=/m/q-0.6B, page_size=16, max_running_requests=8)",
    "a traceback's call": f'{RUN} {FLAGS}\n\nFile "a.py", line 3, in f\n  sgl.Engine(model_path=m)',
    "twice the same": f"{RUN} {FLAGS}\npkill -f sglang.launch_server\n{RUN} {FLAGS}",
}
FLAGS_ALONE = {
    "bare": "--page-size 16 \\\n--max-running-requests 8",
    "bullets": "Flags:\n* `--page-size 16` (for the kernel)\n2. **--max-running-requests**: `8`",
    "a table": "| Flag | Is |\n|---|---|\n| --page-size | 16 |\n| `--max-running-requests` | 8 |",
    "values outside the code": "- `--page-size`: 16\n- `--max-running-requests`=8",
    "prose": "We serve it with `--page-size 16`, and we set --max-running-requests=8.",
    "an image's own entry point": f"docker run --gpus all lmsysorg/sglang --model-path m {FLAGS}",
    "a launcher's line": f"[2026-05-01 10:00:00] INFO launcher: args: {FLAGS}",
    "a launcher's key": f"[2026-05-01 10:00:00] extraArgs: {FLAGS}",
    "a launcher's variable": f"[2026-05-01 10:00:00] SGLANG_OPTS={FLAGS}",
    "a launcher's parameters": f"[2026-05-01 10:00:00] Launch parameters: {FLAGS}",
    "a sentence that goes on": f"I launched the server with {FLAGS} on H100.",
    "a negation after them": f"We launch with `{FLAGS}` and the server does not start.",
    "a server that does not start": f"The server does not start with {FLAGS}",
    "an image's arguments and a probe": f"args: [{FLAGS}]\nexec:\n  command: [probe, --port=1]",
    "a configuration file": "model-path: m\npage-size: 16\nmax_running_requests: 8",
}
# name: text, what is read, and words of the note
DOUBTS = {
    "8K": (f"{RUN} --context-length 8K {FLAGS}", WANTED, "--context-length (line 1) was not read"),
    "a plain integer": (f"{RUN} --chunked-prefill-size 8k {FLAGS}", WANTED, "8k that the engine"),
    "thousands": (f"{RUN} {FLAGS} --max-total-tokens 65,536", WANTED, "65,536"),
    "spaced thousands": (f"{RUN} --max-total-tokens 65 536 {FLAGS}", WANTED, "more than one word"),
    "cut short": (f"{RUN} {FLAGS} --max-total-tokens 655...", WANTED, "--max-total-tokens"),
    "no value": (f"{RUN} --max-total-tokens {FLAGS}", WANTED, "has no value"),
    "no such choice": (f"{RUN} --schedule-policy best {FLAGS}", WANTED, "--schedule-policy"),
    "a switch with a value": (f"{RUN} --enable-mixed-chunk false {FLAGS}", WANTED, "takes no"),
    "ambiguous": (f"{RUN} --max 4 {FLAGS}", WANTED, "--max (line 1) is short for"),
    "a slip": (f"{RUN} --pagesize 4 {FLAGS}", WANTED, "--pagesize (line 1) is no flag"),
    "one dash": (f"{RUN} -tp 2 {FLAGS}", WANTED | {"tp_size": 2}, "-tp (line 1) was read as --tp"),
    "a long dash": (f"{RUN} {FLAGS}".replace("--p", "\N{EM DASH}p"), WANTED, "read as --page-size"),
    "unset": (f"{RUN} {FLAGS} --page-size $P", {"max_running_requests": 8}, "is set by $P"),
    "unset flags": (f'{RUN} $EXTRA {FLAGS} "$@"', WANTED, "Any flags in $EXTRA"),
    "a default": (f"P=${{P:-16}}\n{RUN} --page-size $P", {"page_size": 16}, "its default"),
    "a default that is set": (f': "${{P:=4}}"\n{RUN} --page-size $P', {"page_size": 4}, "default"),
    "arithmetic": (f"T=$((4 * 1024))\n{RUN} --max-total-tokens $T {FLAGS}", WANTED, "expression"),
    "python's arithmetic": (f'{WORDS!r}, "--max-total-tokens", 4 * 1024', WANTED, "more than one"),
    "a python variable": (f't = 4 * 8\n{WORDS!r}, "--max-total-tokens", str(t)', WANTED, "set by"),
    "helm": (f"{RUN} --max-total-tokens {{{{ .Values.t }}}} {FLAGS}", WANTED, "expression"),
    "either branch": (f"P=1\nif x; then P=4; fi\n{RUN} --page-size $P", {}, "is set by $P"),
    "flags of a branch": (
        f'A="{FLAGS}"\n[ -n "$X" ] && A="$A --enable-mixed-chunk"\n{RUN} $A',
        *(WANTED, "Any flags in $A"),
    ),
    "a file": (f"{RUN} --config /etc/a.yaml {FLAGS}", WANTED, "was not opened"),
    "a trial": (f"{RUN} {FLAGS}\n\nIt works with `--page-size 1`.", WANTED, "outside the command"),
    "trials": ("Workarounds:\n- `--tp 1`\n- `--page-size 1`", {}, "--page-size (line 3)"),
    "a remark": (f"{RUN} {FLAGS}\n- `--disable-radix-cache` cures it", WANTED, "outside the"),
    "a bare remark": (f"{RUN} {FLAGS}\n--page-size 1 works", WANTED, "outside the command"),
    "a comparison": (f"Fails: {RUN} {FLAGS} (with --page-size 1 it runs)", WANTED, "outside the"),
    "two commands": (f"{RUN} --page-size 1\n{RUN} {FLAGS}", WANTED, "Another, on line 1, differs"),
    "the offline engine": ("sgl.Engine(page_size=size, tp_size=2)", {"tp_size": 2}, "page_size"),
    "a product": ("sgl.Engine(tp_size=2, page_size=4 * 4)", {"tp_size": 2}, "no plain value"),
    "unpacked keywords": ("sgl.Engine(**args)", {}, "the ** argument (line 1)"),
    "a call cut short": ("sgl.Engine(page_size=1", {}, "is cut short"),
    "another engine": ("Engine(page_size=1)", {}, "another library's"),
    "a call and a remark": (
        "sgl.Engine(tp_size=2)\nAlso `--dp 4`",
        {"tp_size": 2},
        "--dp (line 2)",
    ),
    "a call and its traceback": ("sgl.Engine(tp_size=2)\nsgl.Engine(**a)", {"tp_size": 2}, "**"),
    "no number": (f"{RUN} {FLAGS} --schedule-conservativeness nan", WANTED, "no finite number"),
    "a tiny number": (f"{RUN} {FLAGS} --schedule-conservativeness 1e-9", WANTED, "too small"),
    "one that works": (f"This fails: {RUN} {FLAGS} This works: {RUN} --tp 2", WANTED, "Another"),
    "only one that works": (f"No leak with:\n{RUN} {FLAGS}", WANTED, "may be one that works"),
    "a word for a number": ("sgl.Engine(page_size='abc')", {}, "is no number"),
    "a huge number": (f"sgl.Engine(page_size=0x{'f' * 5000})", {}, "too large"),
    "a variable set too late": (f"P=16 {RUN} --page-size $P", {}, "is set by $P"),
    "a denial": ("I did not launch with --tp 2 there.", {}, "a negation comes before it"),
    "a cure": ("Running with --tp 2 the leak is gone.", {}, "may be a remark"),
    "a launch that works": ("When I run with --tp 2 it does not crash.", {}, "may be a remark"),
    "a short key": ("tp: 2", {"tp_size": 2}, "outside any command"),
}
# Each has the flag --disable-radix-cache, which the failing server did not get.
OFF = "--disable-radix-cache"
SERVE = f"[sglang, serve, m, {', '.join(FLAGS.split())}]"
NOT_GIVEN = {
    "prose after it": (f"{RUN} {FLAGS}\n\n{OFF} makes no difference", WANTED),
    "prose after a value": (f"{RUN} {FLAGS}\n--tp 2 {OFF} resolves it.", WANTED),
    "a negation": (f"{RUN} {FLAGS} (no {OFF})", WANTED),
    "any word before it": (f"{RUN} {FLAGS} (maybe {OFF})", WANTED),
    "a diff": (f" {RUN} \\\n-  {OFF} \\\n   {FLAGS}", WANTED),
    "a manifest's diff": (f"- {RUN}\n-  - {OFF}\n+  - {FLAGS}", WANTED),
    "a denial": (f"I did not set {OFF}.", {}),
    "a denial after it": (f"In our launch script {OFF} is not used.", {}),
    "a launch with no fault": (f"I run with {OFF} and it does not crash.", {}),
    "a sentence": (f"With {OFF} the leak is gone.", {}),
    "another program's name in prose": (f"We moved from vLLM and run {OFF}", {}),
    "another program's name in a path": (f"docker run -v /data/eval:/m image {OFF}", {}),
    "an init container": (f"- name: a\n  args: [{OFF}]\n- name: b\n  command: {SERVE}", WANTED),
    "a sibling": (f"- command: {SERVE}\n- args: [{OFF}]", WANTED),
    "a service": (f"a:\n  entrypoint: {RUN} {FLAGS}\nb:\n  command: {OFF}", WANTED),
    "a service beside a bare server": (f"a:\n  entrypoint: {RUN}\nb:\n  command: {OFF}", {}),
}
USE = f"{RUN} --page-size $P"
STALE = [
    f"P=1; for P in 16 64; do {USE}; done",
    f"P=1\nargs:\n- for P in 16 64; do {USE}; done",
    f"P=1\nroot@host:/# for P in 16 64; do {USE}; done",
    f"P=16; f() {{ local P=1; }}; {USE}",
    f"P=1; run() {{ {USE}; }}; P=16; run",
    f"P=1\nwhile true; do\n{USE}\nP=2\ndone",
    f"P=1; P+=6; {USE}",
    f"P=8; ((P*=2)); {USE}",
    f"P=8; read P; {USE}",
    f"P=16; unset P; {RUN} --page-size ${{P:-4}}",
    f"b:\n environment:\n - P=1\na:\n command: {USE}\n environment:\n - P=16",
]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_form_of_a_command(name):
    text = COMMANDS[name]
    for log in (f"{text}\n{ERROR}", f"{ERROR}\n{text}", f"{text}\n{ERROR}".replace("\n", "\r\n")):
        boot = read(log).boot
        assert (boot.config, boot.notes, boot.symptom.verdict) == (WANTED, (), "exhaustion")


@pytest.mark.parametrize("name", FLAGS_ALONE)
def test_flags_with_no_command(name):
    boot = read(f"{FLAGS_ALONE[name]}\n\n{ERROR}").boot
    assert boot.config == WANTED
    assert ["outside any command" in note for note in boot.notes] == [True]


@pytest.mark.parametrize("name", DOUBTS)
def test_what_is_not_read_or_is_in_doubt_is_named(name):
    text, config, words = DOUBTS[name]
    reading = read(f"{text}\n{ERROR}")
    assert reading.boot.config == config
    assert words in " ".join(reading_json(reading)["notes"])
    assert words in " ".join(plain_text(show_reading(reading)).split())


@pytest.mark.parametrize("name", NOT_GIVEN)
def test_a_remark_or_another_container_s_flag_is_named_and_not_read(name):
    text, config = NOT_GIVEN[name]
    boot = read(f"{text}\n{ERROR}").boot
    assert boot.config == config
    assert any(note.startswith(OFF) and "was not read" in note for note in boot.notes)


@pytest.mark.parametrize(
    "label",
    [
        "Without speculative decoding it also crashes:",
        "Without MTP it crashes:",
        "With this one I get no output and a crash:",
        "No luck, it fails with:",
        "No luck, fails with:",
        "I can't get the server to work with:",
        "Minimal working example:",
    ],
)
def test_a_negation_of_something_else_does_not_say_that_a_command_works(label):
    log = f"Baseline:\n{RUN} --page-size 1\n{label}\n{RUN} {FLAGS}\n{ERROR}"
    assert read(log).boot.config == WANTED


def container(between, flags=FLAGS):
    keys = f"command: [sglang, serve]\n{between}\nargs:\n" + textwrap.indent(
        "\n".join(["--model-path=m", *flags.split()]), "- "
    )
    return "- name: llm\n" + textwrap.indent(keys, "  ") + "\n"


ENV = "env:\n- name: HF_TOKEN\n  value: x"
SIDECAR = f"- name: other\n  command: [other]\n  args: [{OFF}]\n"


@pytest.mark.parametrize(
    "between",
    [
        ENV,
        "ports:\n- containerPort: 1",
        "resources:\n  limits:\n    nvidia.com/gpu: 1\n\n# Tuned.",
        "livenessProbe:\n  exec:\n    command: [probe, --port=1]",
    ],
)
def test_indentation_tells_whose_a_key_is(between):
    own = container(between)
    for text in (own, textwrap.indent(own, "> "), textwrap.indent(own, "    ").lstrip()):
        boot = read(f"{text}{ERROR}").boot
        assert (boot.config, boot.notes) == (WANTED, ())
    for text in (SIDECAR + own, own + SIDECAR, f"{container(between, '--tp 2')}---\n{own}"):
        assert read(f"{text}{ERROR}").boot.config == WANTED


def test_a_service_keeps_its_command_beside_another_unless_the_indentation_is_lost():
    text = (
        f"llm:\n  entrypoint: {RUN}\n  environment:\n    A: b\n  command: {FLAGS}\n"
        f"prometheus:\n  command: --port 1\n{ERROR}"
    )
    assert read(text).boot.config == WANTED
    assert read(f"a:\nentrypoint: {RUN}\nb:\ncommand: {OFF}\n{ERROR}").boot.config == {}


@pytest.mark.parametrize(
    "ahead", ["--api-key abc", "--speculative-token-map m", "--bucket-time-to-first-token 1"]
)
def test_a_fork_s_flag_is_named_where_it_can_be_no_secret(ahead):
    [note] = read(f"{RUN} {ahead} --enable-foo-cache").boot.notes
    assert note.startswith("--enable-foo-cache (line 1) is no flag")


@pytest.mark.parametrize("text", STALE)
def test_a_variable_that_may_be_stale_is_unknown(text):
    boot = read(f"{text}\n{ERROR}").boot
    assert (boot.config, boot.unread_arguments) == ({}, ("page_size",))
    assert "is set by $P" in boot.notes[0]


def test_a_value_that_the_engine_printed_needs_no_note():
    boot = read(f"{USE}\nserver_args=ServerArgs(page_size=64, ...\n{ERROR}").boot
    assert (boot.config, boot.notes) == ({"page_size": 64}, ())


@pytest.mark.parametrize(
    "words",
    [
        "--api-key -Xk3HUSHabc_9",
        "--api-key '--hush'",
        "--admin-api-key sk\n-proj-hush",
        "--api-key sk\n--session-hush",
        "--api-key abc $HUSH",
        "--api-keysk-hush",
        "--hf-token --hush",
        "-phunterhush",
    ],
)
def test_a_word_that_may_be_a_secret_is_not_repeated(words):
    reading = read(f"{RUN} --page-size 16 {words} --max-running-requests 8\n{ERROR}")
    assert reading.boot.config == WANTED
    assert "hush" not in repr(reading).lower()
    assert "a word on line" in reading.boot.notes[0].lower()


@pytest.mark.parametrize(
    ("flags", "config"),
    [
        ("--context-length 8k", {"context_length": 8000}),
        ("--max-total-tokens 8Ki", {"max_total_tokens": 8192}),
        ("--max-prefill-tokens=25.6k", {"max_prefill_tokens": 25600}),
        ("--chunked-prefill-size -1", {"chunked_prefill_size": -1}),
        ("--schedule-conservativeness .5", {"schedule_conservativeness": 0.5}),
        ("--tp 2 --data-parallel-size 4", {"tp_size": 2, "dp_size": 4}),
        ("--speculative-algo EAGLE", {"speculative_algorithm": "EAGLE"}),
        ("--enable-hicache", {"enable_hierarchical_cache": True}),
        ("--disable-radix-cache &", {"disable_radix_cache": True}),
    ],
)
def test_values_and_aliases_are_the_parser_s(flags, config):
    boot = read(f"{RUN} {flags}").boot
    assert (boot.config, boot.notes) == (config, ())


def test_a_command_wrapped_at_any_width():
    line = f"{RUN} --max-total-tokens 65536 --mamba-radix-cache-strategy extra_buffer_lazy {FLAGS}"
    whole = read(line).boot.config
    assert len(whole) == 4
    for width in range(40, len(line)):
        hard = "\n".join(line[at : at + width] for at in range(0, len(line), width))
        for text in (hard, textwrap.fill(line, width + 10)):
            assert read(f"{text}\n{ERROR}").boot.config == whole, text


def test_the_engine_s_advice_and_other_programs_flags_are_no_arguments():
    log = (
        "[2026-05-01 10:00:00] Capped. Raise it with --max-mamba-cache-size 64.\n"
        "[2026-05-01 10:00:00 TP0] Hint: --disable-radix-cache\n"
        "[2026-05-01 10:00:00] Possible solutions: --chunked-prefill-size 2048\n"
        "RuntimeError: Too slow. To go on, use\n--disable-radix-cache\n"
        "vllm bench m \\\n  --tensor-parallel-size 2\n"
    )
    boot = read(log).boot
    assert (boot.config, boot.notes, boot.model) == ({}, (), None)


def test_each_boot_has_its_own_command_and_the_arguments_line_overrides_it():
    reading = read("".join(f"{RUN} --page-size {size}\n{POOLS}{BATCH}{ERROR}" for size in (2, 4)))
    assert [(boot.config["page_size"], boot.notes) for boot in reading.boots] == [(2, ()), (4, ())]
    assert read(f"{RUN} {FLAGS}\n{ARGUMENTS}").boot.config["page_size"] == 1
    cut = read(f"{RUN} {FLAGS}\nserver_args=ServerArgs(page_size=64, ...\n").boot.config
    assert cut == WANTED | {"page_size": 64}


def test_nothing_is_run_and_no_secret_is_kept(tmp_path):
    trap = tmp_path / "made"
    reading = read(
        f"KEY=hush\nP=$(touch {trap})\nA=x\n" + 'A="$A$A$A$A"\n' * 60 + f"{RUN} --api-key $KEY "
        f"--page-size $P --tp `touch {trap}` --admin-api=hush --sesion-key hush --context-len $A"
    )
    assert reading.boot.unread_arguments == ("page_size", "tp_size", "context_length")
    assert "hush" not in repr(reading)
    assert not trap.exists()


def test_reading_imports_no_engine():
    program = (
        "import sys; from slotsim.backend.sglang.dialect import DIALECT;"
        "[boot] = DIALECT.read([b'sglang serve m --page-size 2'], []);"
        "print(boot.config, {'torch', 'sglang'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "{'page_size': 2} set()\n"


PIECES = sorted({word for text in COMMANDS.values() for word in text.split(" ")} | {"\n", "\\"})


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.text("\"'\\$({[ #=-", max_size=4), max_size=30))
def test_any_jumble_leaves_the_flag_before_it_and_the_error_after_it(pieces):
    boot = read(f"{RUN} --pp-size 3 --api-key -hush " + " ".join(pieces) + f"\n\n{ERROR}").boot
    assert boot.symptom.verdict == "exhaustion"
    assert boot.config.get("pp_size") == 3 or any("on line 1, differs" in one for one in boot.notes)
    assert set(boot.config) <= {"pp_size", *WANTED} | {"dp_size"}
    assert "hush" not in repr(boot)
