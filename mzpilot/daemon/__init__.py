"""The receive loop, the store, the worker, status and the dashboard."""
