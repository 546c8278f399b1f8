"""Reading source files as rows in the table's types."""
