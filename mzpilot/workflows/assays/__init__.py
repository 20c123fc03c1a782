"""Designing an assay from files, and keeping an experiment's own up to date."""
