"""Caveats as values, which travel with the answer that they concern."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    code: str  # For programs to test, such as "unknown_tokens"
    message: str  # A sentence for people
