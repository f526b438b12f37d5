"""What `doctor` reports."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    detail: str
    fix: str = ""  # empty when all is well
    serious: bool = True  # whether a fault makes `doctor` fail, or only warn
