from contextlib import suppress

pytest_plugins = ["pytester"]

# `pytest audits` loads this file too, and needs no Hypothesis.
with suppress(ImportError):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick",
        max_examples=100,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.register_profile("deep", settings.get_profile("quick"), max_examples=5000)
    settings.load_profile("quick")
