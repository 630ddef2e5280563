"""The situations that a search counts, so that a pass can say what it never tested."""

from slotsim.scenarios.events import Submit
from slotsim.scenarios.options import options_of

COMMON = {
    "prefix-hit": "an admission matched cached tokens",
    "copy-on-write": "an admission drew a slot for a cached state",
    "refusal": "an admission backed out",
    "refusal-after-hit": "an admission backed out after it drew a copy-on-write slot",
    "refusal-between-chunks": "a request was refused between two of its chunks",
    "refusal-in-session": "a turn was refused while its session held slots",
    "group-left-open": "a pass ended with unused slots in an open alloc group",
    "chunked-prefill": "a prompt was prefilled in more than one chunk",
    "mixed-chunk": "prefill and decode shared a batch",
    "donation-running": "a running request gave to the tree",
    "donation-finished": "a finished request gave to the tree",
    "donation-refused": "the tree refused a state, since the node had one",
    "donation-empty-pool": "a donation began with no Mamba slot free",
    "donation-duplicate-pages": "the tree already had pages that a request offered",
    "track-boundary": "a decode tracked a checkpoint",
    "track-no-spare-slot": "a checkpoint was due with no slot to spare",
    "eviction-kv": "pages were evicted",
    "eviction-mamba": "a state was evicted",
    "eviction-swa": "window pages were evicted",
    "stateless-inner-node": "an inner node lost its state and kept its pages",
    "window-freed": "pages left the sliding window",
    "window-remap": "a node without window pages took a request's",
    "retraction": "a running request was queued again",
    "preemption": "a request made way for one of higher priority",
    "abort-waiting": "a queued request was aborted",
    "abort-running": "a request was aborted while it held slots",
    "rejection": "a request was answered with an error",
    "stop-token": "a request ended on a stop token",
    "speculative-overshoot": "more tokens were accepted than the request could use",
    "session-turn": "a turn took over its session's slots",
    "session-close": "a session gave its slots back",
    "pause": "the engine paused",
    "flush": "the cache was flushed",
    "drop": "the tree was dropped",
}
"""Those that any engine may report. A backend that names none is taken to have these."""

_OF_FEATURES = {
    "draft-kv-compared": "a draft model read its KV, which was compared with the target's",
    "draft-after-hit": "a draft model read KV that the tree had kept",
    "draft-branch-accepted": "a verify accepted a branch of a tree, whose KV had to move",
    "compaction-move": "compaction moved pages of unified memory",
    "compaction-moves-state": "compaction moved a Mamba state",
    "bytes-change-pool": "bytes of unified memory that one pool had used went to another",
    "bytes-short": "the engine evicted for want of unified memory's bytes",
}

OF_CLIENTS = {
    "prefill-only": "a request that wants no tokens was prefilled",
    "parallel-samples": "one of several samples of a prompt was prefilled",
    "ignore-eos": "a request that ignores its stop tokens was prefilled",
    "cache-salt": "a request with a salt was prefilled",
    "logprob-start": "a request that wants its prompt's logprobs was prefilled",
    "skip-insert": "a request that may not be cached was prefilled",
    "plain-turn": "a plain session's turn went on from an earlier one",
    "abort-all": "all requests were aborted, and there were some",
    "timeout-waiting": "a request timed out in the queue",
    "timeout-running": "a request timed out while it ran",
    "timeout-session": "a session timed out",
}

OF_HOST_CACHE = {
    "write-through": "cached slots were copied to the host, and kept on the device",
    "write-back": "an eviction copied slots to the host first",
    "load-back": "an admission had slots copied back from the host",
    "load-back-state": "a Mamba state was copied back from the host",
    "load-back-window": "window pages were copied back from the host",
    "load-back-declined": "a prefix that the host had was not copied back",
    "eviction-host": "host slots were evicted",
    "host-full": "a copy was given up for want of host slots",
    "split-in-flight": "a node was split while a copy of it was in flight",
    "abort-in-flight": "a request was aborted while a load-back was in flight",
}

OF_STORE = {
    "store-write": "the store took pages from the host",
    "store-write-short": "the store took only some of a write's pages, or none",
    "store-miss": "a lookup found nothing in the store",
    "store-read": "the store gave pages to the host",
    "store-read-short": "the store gave only some of a read's pages, or none",
    "store-error": "a call to the store raised",
    "store-hit": "a request came to admission with tokens that were read for it",
    "prefetch-cut-short": "a request stopped waiting for a read that was in flight",
    "abort-in-lookup": "a request was aborted while the store was asked for its prefix",
    "abort-in-read": "a request was aborted while its prefix was read from the store",
    "abort-in-backup": "a request was aborted while a write to the store was pending",
}

OF_BLOCKS = {
    "partial-hit": "a hit ended inside a block",
    "block-copy": "a batch began by copying a block that was shared or cached",
    "resume-with-hit": "a retracted request came back to tokens that were still cached",
    "hit-then-load": "an admission had a hit on the device, and a load-back behind it",
    "deferred-free": "blocks waited for a batch in flight before they were freed",
    "transfer-awaited": "a batch waited for a transfer that was in its way",
    "retraction-in-flight": "a request was retracted with a sampled token on its way",
    "abort-in-forward": "an abort was read between a forward and its results",
    "draft-rejected": "a verify rejected a draft",
    "forced-reset": "a flush retracted the running requests",
    "sleep": "the engine was told to give up its device memory",
}
"""Those of an engine with one pool of reference-counted blocks."""

OF_WIRE = {
    "preallocation": "decode drew the slots for a prompt that was yet to arrive",
    "preallocation-waits": "decode had no room for a prompt, and it waited",
    "decode-prefix-hit": "decode had the start of a prompt cached, and asked only for the rest",
    "transfer-received": "decode took a prompt that prefill had written",
    "optimistic-prefill": "a prompt was prefilled before decode had said where to write",
    "optimistic-requeue": "such a prompt gave its slots back, and was queued again",
    "abort-in-write-prefill": "prefill aborted a request while a write for it was in flight",
    "abort-in-write-decode": "decode aborted a request while a write for it was in flight",
    "write-slow": "a write was held up",
    "write-failed": "a write moved nothing, and failed",
    "write-partial": "a write moved some of its blocks, and failed",
    "write-late": "a write was reported as failed while it was still in flight",
    "write-outlasts-hold": "a write was in flight after decode's hold on its slots had run out",
    "message-delayed": "a control message was held up",
    "look-up-failed": "decode could not look the prefill server up",
    "release-deferred": "decode held an ended request's slots until prefill had stopped",
    "timeout-bootstrap": "prefill gave up waiting to be told where to write",
    "timeout-transfer": "decode gave up waiting for a prompt",
    "timeout-release": "decode's hold on an ended request's slots ran out",
    "rebootstrap": "decode had prefill compute a retracted request again",
    "retraction-to-host": "decode copied a retracted request's KV into its host pool",
    "offload": "decode copied a finished page to the host, on its way to the store",
    "retraction-restored": "decode copied a retracted request's KV back from the host",
}

SITUATIONS = COMMON | OF_BLOCKS | OF_CLIENTS | OF_HOST_CACHE | OF_STORE | OF_WIRE | _OF_FEATURES

_AT_PREFILL = {
    "generate=0": "prefill-only",
    "n": "parallel-samples",
    "ignore_eos": "ignore-eos",
    "cache_salt": "cache-salt",
    "logprob_start": "logprob-start",
    "skip_insert": "skip-insert",
}


def at_prefill(submit: Submit) -> list[str]:
    """What a backend reports when it prefills a request that this event has sent."""
    return [_AT_PREFILL[option] for option in options_of(submit)]
