"""Protein class from the masses of cleavage fragments."""
