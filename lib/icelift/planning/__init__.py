"""The plan stage: from an inventory to a frozen decision for every file."""
