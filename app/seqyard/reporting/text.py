"""Users' text for TensorBoard, which must show it as it was typed."""

from rapidfuzz.distance import Levenshtein

from seqyard.reporting.reporter import Examples


def verbatim(text: str) -> str:
    """An indented code block. TensorBoard renders text as Markdown, which would swallow `<unk>` and `_`."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def worked(examples: Examples) -> str:
    return "\n\n".join(
        f"input     {line}\nanswer    {answer}\nexpected  {expected}\n"
        f"mistakes  {'none' if answer == expected else marked(answer, expected)}"
        for line, answer, expected in examples
    )


def marked(answer: str, expected: str) -> str:
    """`answer` with each mistake as ⟦found→wanted⟧: by words if either has spaces, else by characters."""
    gap = " " if " " in answer + expected else ""
    found, wanted = (text.split(" ") if gap and text else list(text) for text in (answer, expected))
    parts = []
    for change in Levenshtein.opcodes(found, wanted):
        own = gap.join(found[change.src_start : change.src_end])
        other = gap.join(wanted[change.dest_start : change.dest_end])
        parts.append(own if change.tag == "equal" else f"⟦{own}→{other}⟧")
    return gap.join(parts)


def visible(token: str) -> str:
    """A label on one line, in which white space and control characters can be seen."""
    return "".join("␣" if c == " " else c if c.isprintable() else ascii(c)[1:-1] for c in token)
