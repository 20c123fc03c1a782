"""Masses, peptides, proteases and isobaric kits."""
