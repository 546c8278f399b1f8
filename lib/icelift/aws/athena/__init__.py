"""A second opinion from Athena, and what Athena will not read or keep."""
