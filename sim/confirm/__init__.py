"""`slotsim confirm`: turn a finding into what a client of a whole server can see."""
