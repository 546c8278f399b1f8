"""The skill file for coding agents."""

from __future__ import annotations

from importlib.resources import files


def skill_text() -> str:
    return files(__package__).joinpath("SKILL.md").read_text(encoding="utf-8")
