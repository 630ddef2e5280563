"""Is this finding new, or the same as that one? No other code decides it.

likeness.py      when two findings or two runs show the same thing
causes.py        when two findings' suspects say that they have one cause
known.py         the entries that list a fault, by witness or by four keys
witnesses.py     tell a listed fault from its look-alikes, by its cure or by what it needs
oracle.py        the answer with no base: by the lists, or by a symptom that is sought
differential.py  the answer with a base: replay there, shrink, and try the neighbours
echoes.py        what the base does on a scenario and its neighbours
wider.py         whether an old fault now comes much more often
naming.py        name and explain a finding that a search has left bare
states.py        which listed faults a version has
learn.py         make a new entry from a saved finding
"""
