"""Engines that talk to a server: any OpenAI-compatible one, or a vLLM that they start."""

from fairness_suite.engines.served.openai_engine import OpenAIEngine
from fairness_suite.engines.served.vllm_engine import VllmEngine, prefers_vllm

__all__ = ["OpenAIEngine", "VllmEngine", "prefers_vllm"]
