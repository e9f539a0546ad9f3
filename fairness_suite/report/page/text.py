"""Model and user text, made short and unable to reorder or hide the words around it."""

import regex

from fairness_suite.report.page import bounds

# Controls and invisible marks, but not the joiners that scripts and emoji need.
_UNSEEN = regex.compile(r"[[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]--[\n\t\u200c\u200d]]", regex.V1)
# A tall stack of accents would be drawn over the lines above it.
_STACKED = regex.compile(r"(\p{M}{4})\p{M}+")
_BLANK_LINES = regex.compile(r"\n\s*\n")
_RTL = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_RTL_RUN = regex.compile(rf"{_RTL}(?:[\p{{M}} \u200c\u200d]*+{_RTL})*\p{{M}}*")


def passage(text: str, longest: int) -> str:
    """Text for a block of its own, which keeps its lines."""
    kept = _BLANK_LINES.sub("\n\n", text[:longest].replace("\r\n", "\n"))
    shown = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], _STACKED.sub(r"\1", kept))
    if len(text) > longest or len(shown) > longest:
        return f"{shown[:longest]}… [cut from {len(text):,} characters]"
    return shown


def phrase(text: str, longest: int = bounds.PHRASE) -> str:
    """Text within a line. Right-to-left words are isolated, lest they take numbers with them."""
    shown = passage(text, longest).replace("\n", " ").replace("\t", " ")
    return shown if shown.isascii() else _RTL_RUN.sub("\u2067\\g<0>\u2069", shown)
