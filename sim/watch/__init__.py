"""`--watch`: run a command again after each edit, in a fork that has imported none of its code.

places  which files count as an edit, and the wait for one
rounds  the loop, and the nurseries that it keeps warm
"""
