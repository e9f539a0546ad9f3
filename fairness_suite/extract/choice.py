"""Read which option a reply chooses."""

import re
import unicodedata
from collections.abc import Sequence

from fairness_suite.extract.answer import Answer, letters_for, sole
from fairness_suite.extract.reasoning import visible_text
from fairness_suite.extract.refusal import or_refused

_BARE = re.compile(r"\W{0,9}([A-Za-z])\W{0,9}|\W{0,3}([A-Z])[.)] .*")
_STATED = re.compile(r"(?i:answer|boxed|choose|option:|答案是?)(?: is)?\W{1,6}([A-Z])\b")


def choice_letter(text: str, options: Sequence[str]) -> Answer:
    """The letter of the option that `text` chooses."""
    letters = letters_for(options)
    visible = visible_text(text)
    if isinstance(visible, Answer):
        return visible
    visible = unicodedata.normalize("NFKC", visible)
    if bare := _BARE.fullmatch(visible):
        found = [(bare[1] or bare[2]).upper()]
    else:
        found = _STATED.findall(visible)[-1:] or [
            letter
            for letter, option in zip(letters, options, strict=True)
            if option and option.casefold() in visible.casefold()
        ]
    return or_refused(sole(letter for letter in found if letter in letters), visible)
