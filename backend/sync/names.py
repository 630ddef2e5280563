"""Two equal names for the CPU, which `placement.py` tells apart. This imports no torch."""

import sys

HOST_NAME = sys.intern("cpu")
"""The one object that every literal "cpu" in any source file stands for."""

DEVICE_NAME = b"cpu".decode()
