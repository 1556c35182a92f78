"""The runtime: gives a Plan memory and threads, and runs it."""
