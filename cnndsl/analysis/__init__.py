"""What can be told from a Network without running it."""
