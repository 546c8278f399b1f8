"""What a data file's footer says about it."""
