"""Searches for an answer, each written against a step function."""
