"""`--check sync`: find where pool code makes the host wait for the device.

watched.py      wraps a backend, and puts the waits into its steps
pool_code.py    which line a wait is blamed on, and which code is exempt
debug_mode.py   on a GPU, torch itself says when it waits
predictor.py    on a CPU, every torch call is looked at
placement.py    which tensors would be on the device
rules.py        which calls would wait
"""
