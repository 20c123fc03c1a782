"""Writing simulated spectra, runs and cohorts, and grading results against their truth."""
