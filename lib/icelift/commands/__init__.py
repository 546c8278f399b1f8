"""Every command and its options, declared once. `registry` lists the commands, and each other module has some models.

The command line, the Python functions, the estate file's keys, the MCP tools and the reference are made from these.
After a change here, `make reference` writes the files among those that are checked in.
"""
