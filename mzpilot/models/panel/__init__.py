"""Finding, locking and applying a panel of protein markers."""
