"""Spectra and whole runs with known truth."""
