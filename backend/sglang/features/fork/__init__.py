"""What a fork's plugin has declared. It is made once the plugins have run, so `NAMES` lacks it."""
