"""The search step of `action.yml`. It is no public command: its inputs are the runner's."""
