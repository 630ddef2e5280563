"""Read any engine's launch command from a script, a manifest or a paste. Nothing is evaluated.

lines ──variables──▶ lines ──words──▶ words ──flags──▶ runs of flags ──commands──▶ commands
"""
