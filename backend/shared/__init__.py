"""The geometry of the `[config]` keys that every backend knows, for the engines that follow it."""
