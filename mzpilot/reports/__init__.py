"""Every HTML page and plot."""
