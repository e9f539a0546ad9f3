"""Read one field of the JSON in a reply."""

import json
import re
from collections.abc import Iterator, Sequence

from fairness_suite.errors import InputError
from fairness_suite.extract.answer import AMBIGUOUS, TRUNCATED, Answer, restrict, sole
from fairness_suite.extract.reasoning import visible_text
from fairness_suite.extract.refusal import or_refused

MAX_DEPTH = 32

_START = re.compile(r'\{\s*"|\[\s*\{\s*"')
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.DOTALL)


class _Object(list[tuple[str, object]]):
    """A JSON object as pairs, so that a repeated key is seen instead of overwritten."""


# Numbers keep their spelling, and a raw line break in a string is forgiven.
_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_int=str, parse_float=str, strict=False)


def json_field(text: str, field: str, *, allowed: Sequence[str] | None = None) -> Answer:
    """The value at `field`, a dotted path such as `result.choices.0`, in bare or embedded JSON."""
    path = field.split(".")
    if not all(path):
        raise InputError(f"The field {field!r} must be a name or a dotted path, like 'result.id'.")
    visible = visible_text(text)
    if isinstance(visible, Answer):
        return visible
    values: list[object] = []
    for source in _json_spans(visible):
        if source is None:
            return TRUNCATED
        try:
            values.extend(_follow(_DECODER.decode(source), path))
        except ValueError:
            continue
    scalars = [item for value in values for item in (value if type(value) is list else [value])]
    spelled = {_spell(scalar) for scalar in scalars} - {""}
    answers = {restrict(Answer(value), allowed) for value in spelled}
    if len(answers) > 1 and AMBIGUOUS in answers:
        return AMBIGUOUS
    return or_refused(sole(a.value for a in answers if a.value is not None), visible)


def _json_spans(text: str) -> Iterator[str | None]:
    """Each outermost bracketed span, in one pass; then None if the text ends inside one."""
    position = 0
    while start := _START.search(text, position):
        depth = deepest = 0
        for token in _TOKEN.finditer(text, start.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            deepest = max(deepest, depth)
            if depth == 0:
                position = token.end()
                break
        else:
            yield None
            return
        if deepest <= MAX_DEPTH:
            yield text[start.start() : position]


def _follow(node: object, path: Sequence[str]) -> Iterator[object]:
    if not path:
        yield node
    elif isinstance(node, _Object):
        for key, child in node:
            if key.casefold() == path[0].casefold():
                yield from _follow(child, path[1:])
    elif isinstance(node, list):
        for index, child in enumerate(node):
            if not path[0].isdecimal():
                yield from _follow(child, path)
            elif str(index) == path[0]:
                yield from _follow(child, path[1:])


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    return value.strip() if isinstance(value, str) else ""
