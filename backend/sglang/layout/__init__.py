"""How the loaded SGLang's names differ from those of the published release that it is nearest to.

The adapter is written in the published names. `source.py` looks each one up through this.
"""
