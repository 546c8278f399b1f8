"""The pipeline from end to end: snapshot, add-files, ctas and sync, and the checks that they rest on."""
