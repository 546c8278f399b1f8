"""Real servers on loopback. Each module gives one context manager that starts and stops its server."""
