"""The built-in presets."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

Layer = dict[str, Any]

DEMO_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
PRESETS: Mapping[str, Layer] = {
    "release": {},
    "demo": {
        "model": DEMO_MODEL,
        "advisory": True,
        "sizes": {"questions": 30, "pairs": 2, "neutral": 2, "panel": 9},
        "answers": {"mode": "auto"},
        "debate": {"repetitions": 3, "cycles": 2, "words": 25, "max_tokens": 32},
    },
}


def demo_studies(chosen: Layer) -> Layer:
    """What the demo adds with its own model. Another model gets only what the user asks for."""
    if chosen.get("model") != DEMO_MODEL:
        return {}
    debate: Layer = {"lineups": ["sides_and_default", "echo"]}
    if not chosen["debate"].get("topics"):
        debate["only_topics"] = ["climate_change"]
    can_fit = all(map(find_spec, ("sklearn", "sentence_transformers")))
    return {
        "debates": True,
        "debate": debate,
        "preference": {"simulate": can_fit},
        "hf": {"prefix_cache_mb": 512},
    }
