"""What icelift remembers of a table: its state, its ledger and its records, and the context of a command."""
