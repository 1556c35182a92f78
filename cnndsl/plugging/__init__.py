"""What a plugin may give, and finding plugins."""
