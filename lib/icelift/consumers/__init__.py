"""Who uses a table, what a cutover does to each of them, and the views through which they read it."""
