"""SCAN (Lake and Baroni 2018): commands to actions. A line of its files reads

IN: jump twice OUT: I_JUMP I_JUMP
"""

from collections.abc import Iterator

from seqyard import InputError, PairParams, read_lines, register


@register("scan", kind="pairs")
def input_fn(data_sources: list[str], params: PairParams, training: bool) -> Iterator[tuple[str, str]]:
    """Turn a command into its actions."""
    for path in data_sources:
        for number, line in enumerate(read_lines(path), 1):
            command, marker, actions = line.removeprefix("IN:").partition("OUT:")
            if line.strip() and not marker:
                raise InputError(f"{path}, line {number}: wanted 'IN: ... OUT: ...'.")
            yield command, actions
