"""Arguments in, calls out. Commands import what they need when they run, so that start-up stays fast."""
