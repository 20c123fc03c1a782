"""Vendors' lists and methods, out and in."""

from mzpilot.export.write import export_assay, method_suffix

__all__ = ["export_assay", "method_suffix"]
