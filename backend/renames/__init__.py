"""Follow an engine's functions, classes and fields through a refactor, by what their code does.

A *place* is a file and a qualified name, such as `sglang/srt/managers/req.py:Req.finished`.
"""
