"""Carrying commands out. `functions` has the public ones, and a module named as one of `commands` does their work.

Each gives a Report, or raises an IceliftError that carries one.
"""
