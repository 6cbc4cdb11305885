"""Lets a plugin write `from .registry import register`."""

from seqyard import register as register
