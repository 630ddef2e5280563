"""A deterministic simulator and fuzzer for the slot pools of LLM serving engines."""
