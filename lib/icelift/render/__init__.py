"""What a command tells its caller."""
