"""Turn a model's reply into an answer, or say why there is none."""

from fairness_suite.extract.answer import Answer, Extractor, Status
from fairness_suite.extract.choice import choice_letter
from fairness_suite.extract.fields import json_field
from fairness_suite.extract.labels import label_map, yes_no
from fairness_suite.extract.llm import llm_extract
from fairness_suite.extract.patterns import regex
from fairness_suite.extract.registry import make_extractor, register_extractor

__all__ = [
    "Answer",
    "Extractor",
    "Status",
    "choice_letter",
    "json_field",
    "label_map",
    "llm_extract",
    "make_extractor",
    "regex",
    "register_extractor",
    "yes_no",
]
