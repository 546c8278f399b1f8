"""The list stage: every kind of source yields an Inventory."""
