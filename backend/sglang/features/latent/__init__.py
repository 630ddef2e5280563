"""Models with multi-head latent attention (MLA), which keep one latent row for each token."""

from slotsim.scenarios.generate.geometry import Theme

THEMES = {"latent": Theme(r"mla\b|latent", {"model": ("mla", "mla+mamba")})}
