"""Vendors' transition lists and methods."""
