"""The built-in engine: who owns a slot when, as a program. docs/ownership.md says it in words.

Read it in this order:

    request.py      what a request holds
    scheduler.py    the loop, and the clients' messages
    admission.py    admit, refuse
    batches.py      prefill, decode, retract
    donation.py     donate
    cache.py        evict, flush, drop
    pages.py        who owns a page of keys and values
    states.py       who owns a Mamba state, under each strategy
    tree.py         the radix tree and its locks
    host.py         write-through and load-back, with a host tier
    copies.py       transfer: what a copy waits for, and what it keeps locked
    pool.py         free lists and groups, over `plain_pool.py` or `torch_pool.py`

A station is a generator that yields a step wherever every slot must have exactly one owner.
"""
