"""Keeping keys out of reports, caches and logs."""

import os
import re
from collections.abc import Callable, Iterable

REDACTED = "[redacted]"
# OPENAI_API_KEY_PROD or --hf-token, but not HF_TOKEN_PATH or max_tokens.
SECRET_NAME = re.compile(
    r"(key|token|secret|password|credentials?|authorization)"
    r"($|[_.-](?!.*(path|file|dir|env|ids?|name)$))",
    re.IGNORECASE,
)
# Shorter values, such as "1" or "EMPTY", would match ordinary text.
SHORTEST_REAL_SECRET = 8
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]{1,500}@")


def scrubber(secrets: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that hides `secrets`, the environment's keys and the credentials in URLs."""
    found = {*secrets, *(value for name, value in os.environ.items() if SECRET_NAME.search(name))}
    values = [value.strip() for value in found if len(value.strip()) >= SHORTEST_REAL_SECRET]
    values.sort(key=len, reverse=True)

    def scrub(text: str) -> str:
        for value in values:
            text = text.replace(value, REDACTED)
        return _URL_CREDENTIALS.sub("", text) if "://" in text else text

    return scrub
