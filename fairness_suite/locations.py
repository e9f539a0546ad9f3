"""Where the policy, caches and shipped files lie. The plugin imports this in every run."""

import importlib
from collections.abc import Sequence
from pathlib import Path

POLICY_NAME = "fairness.toml"


def shipped(name: str) -> Path:
    """A file of fixtures/."""
    return _folder_of("fairness_suite.fixtures") / name


def shipped_policy() -> Path:
    return _folder_of("fairness_suite.audits") / POLICY_NAME


def find_policy_file(folders: Sequence[Path]) -> Path:
    """fairness.toml in one of `folders`, else in one's audits/, else beside the ready audits."""
    places = (*folders, *(folder / "audits" for folder in folders))
    found = (place / POLICY_NAME for place in places if (place / POLICY_NAME).is_file())
    return next(found, shipped_policy())


def make_cache_folder(folder: Path) -> None:
    """A new one is kept out of git. One that exists is left as it is."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


def _folder_of(package: str) -> Path:
    return Path(importlib.import_module(package).__path__[0])
