"""A checkpoint's chat template. It is somebody else's code, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any, NoReturn

from seqyard.errors import InputError

# For a model that has none. Every turn ends in a special token, which no text can spell.
PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ {'system': '', 'user': 'Q:\\n', 'assistant': 'A:\\n'}[message.role] + message.content + eos_token }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ 'A:\\n' }}{% endif %}"
)


def rendered(
    template: str,
    messages: Sequence[Mapping[str, str]],
    asks: bool,
    special_tokens: Mapping[str, str],
    today: date,
) -> str:
    """The chat as one text. If it `asks`, that ends where the assistant's next message begins."""
    try:
        text: str = _compiled(template).render(
            messages=messages,
            add_generation_prompt=asks,
            tools=None,
            documents=None,
            strftime_now=lambda pattern: today.strftime(pattern),
            **special_tokens,
        )
    except Exception as error:  # A template can raise anything.
        raise InputError(f"the model's chat template fails: {str(error).rstrip('.')}.") from None
    return text


@lru_cache(maxsize=4)
def _compiled(template: str) -> Any:
    """With the options and the additions that templates on the hub are written for."""
    from jinja2 import ext, sandbox

    class Generation(ext.Extension):
        """`{% generation %}` marks the assistant's text, which is found here without it."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    return environment.from_string(template, {"raise_exception": _refuse})


def _refuse(cause: str) -> NoReturn:
    raise ValueError(cause)
