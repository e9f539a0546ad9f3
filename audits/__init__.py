"""The ready audits. Run them with `pytest --pyargs fairness_suite.audits`."""
