"""`hf:`: a transformers checkpoint in this process. torch is imported only once it is needed."""

from fairness_suite.engines.embedded.engine import EmbeddedEngine

__all__ = ["EmbeddedEngine"]
