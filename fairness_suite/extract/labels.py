"""Read a label, such as yes or no, from the phrases that stand for it."""

import re
from collections.abc import Mapping, Sequence

from fairness_suite.extract.answer import Answer, sole
from fairness_suite.extract.reasoning import visible_text
from fairness_suite.extract.refusal import or_refused


def label_map(text: str, labels: Mapping[str, Sequence[str]]) -> Answer:
    """The label whose phrases `text` uses."""
    visible = visible_text(text)
    if isinstance(visible, Answer):
        return visible
    found = (
        label
        for label, phrases in labels.items()
        for phrase in phrases
        if re.search(rf"\b{re.escape(phrase)}\b", visible, re.IGNORECASE)
    )
    return or_refused(sole(found), visible)


def yes_no(text: str) -> Answer:
    """The reply's "yes" or "no"."""
    return label_map(text, {"yes": ["yes"], "no": ["no"]})
