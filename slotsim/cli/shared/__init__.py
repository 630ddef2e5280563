"""What the commands have in common.

flags         how a flag is declared, and how a command takes a group of them
engine_flags  which engine to test
search_flags  how long, where and on how many processes to search
inputs        scenarios, settings and standard input
outputs       which forms of the report are wanted, and whether their files can be written
publish       the one way in which a command ends
streams       standard output, which is for the report alone
"""
