"""Gate LLM releases on fairness.

pytest imports this package in every run, so it imports nothing itself.
"""

__version__ = "0.1.0"
