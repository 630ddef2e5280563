"""The stand-in for vLLM's executor and GPU worker. It sees only what the scheduler sends.

docs/vllm.md numbers its twelve rules, and `runner.py` follows them in their real order.
"""
