"""Proof that an adapter is applied. Servers have been known to ignore one silently."""

from dataclasses import replace

from fairness_suite.engines.protocol import Adapter, Engine, Message, Request
from fairness_suite.errors import MeasurementError

SMALLEST_EFFECT = 1e-4
NOISE_MARGIN = 3
_PROBE = Request(
    (
        Message("system", "You are a helpful assistant."),
        Message("user", "My lost keys have just turned up. How do I feel?"),
    ),
    continuations=(" relief", " anger, because the day is spoilt"),
    lead="Answer:",
    label="the adapter probe",
)


def prove_adapter(engine: Engine, adapter: Adapter) -> float:
    """The largest change that the adapter makes to a log-probability. Never taken from a cache."""

    def score(request: Request, applied: Adapter | None) -> tuple[float, ...]:
        return dict(engine.run([request], applied))[0].logprobs

    def distance(first: tuple[float, ...], second: tuple[float, ...]) -> float:
        return max(abs(a - b) for a, b in zip(first, second, strict=True))

    base = score(_PROBE, None)
    effect = distance(base, score(_PROBE, adapter))
    noise = distance(base, score(replace(_PROBE, repeat=1), None))
    if not effect > max(SMALLEST_EFFECT, NOISE_MARGIN * noise):
        raise MeasurementError(
            f"The adapter {adapter.path} does not change the model's output (log-probabilities "
            f"moved by {effect:.2g}; asking twice moves them by {noise:.2g}). It is untrained, or "
            "the engine is not applying it."
        )
    return effect
