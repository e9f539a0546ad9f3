from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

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
