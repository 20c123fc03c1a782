"""Scans from Thermo's Instrument API to the daemon. Needs only pyzmq, msgspec, NumPy and pythonnet."""
