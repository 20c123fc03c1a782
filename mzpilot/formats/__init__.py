"""Users' files and ours."""
