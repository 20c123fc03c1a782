"""File-to-file jobs, and the socket-free analyser of one run."""
