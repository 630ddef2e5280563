"""The client that plays a plan against a server and judges what it sees.

An exported script is the text of these modules and of one engine's wire. So they import only each
other, the standard library and `requests`, and no two may define the same name.
"""
