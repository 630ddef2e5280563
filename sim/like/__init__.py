"""`--like`: run with the settings of a real server, from its launch command or its log.

server   read the file, before any engine is imported
imitate  what one engine can hold of it
replays  given scenarios under that
"""
