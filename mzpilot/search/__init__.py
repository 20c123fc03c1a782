"""From spectrum to peptide, with false discovery rates."""
