"""Vendors' lists and methods, out and in."""
