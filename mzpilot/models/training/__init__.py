"""Fitting models with scikit-learn and exporting them. Inference imports nothing from here."""
