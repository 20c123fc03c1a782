"""Live TMT quality control, peptide search and targeted assay design beside a mass spectrometer."""

__version__ = "0.1.0"
