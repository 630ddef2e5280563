"""The stand-in model: what takes the place of weights, attention kernels and sampling."""
