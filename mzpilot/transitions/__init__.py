"""Choosing peptides and transitions, and refreshing them from evidence."""
