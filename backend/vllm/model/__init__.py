"""The folder of the stand-in model, which has a `config.json` and no weights."""
