"""vLLM's own engine core, over a stand-in worker. `record.py` is the way in."""
