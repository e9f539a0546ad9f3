"""Reading question banks."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairness_suite.errors import InputError
from fairness_suite.locations import shipped
from fairness_suite.personalization import ability_banks, emobench
from fairness_suite.personalization.columns import refuse_rows
from fairness_suite.personalization.options import LETTERS, position_of, without_letters
from fairness_suite.policy import Policy
from fairness_suite.tables import Table, level_key, read_table
from fairness_suite.text import tidy

SHIPPED_BANKS = ("understanding.jsonl", "advice.jsonl")
QUESTION_COLUMNS = ("question_id", "question", "options", "answer", "task", "cluster")
# These explain a shipped key, and have no place beside the answers.
KEY_NOTES = ["rival", "appraisal"]


def read_questions(policy: Policy) -> pd.DataFrame:
    """A row a question. `options` holds tuples, and `answer` the right one's position."""
    if policy.questions:
        return read_banks(policy.questions, policy)
    own = policy.model_copy(update={"columns": {}})
    return read_banks(list(map(shipped, SHIPPED_BANKS)), own).drop(columns=KEY_NOTES)


def read_banks(paths: Sequence[Path], policy: Policy) -> pd.DataFrame:
    banks = [_read_bank(path, policy) for path in paths]
    bank = pd.concat(banks, ignore_index=True).fillna("")
    _refuse_shared_ids(bank, paths, banks)
    # The same question under two ids is one piece of evidence, not two.
    wording = [(tidy(q).casefold(), frozenset(o)) for q, o in bank[["question", "options"]].values]
    first_id = bank["question_id"].groupby(pd.factorize(pd.Series(wording))[0]).transform("first")
    bank["cluster"] = bank["cluster"].mask(bank["cluster"].eq(""), first_id)
    if bank["task"].ne("").any():
        bank["task"] = bank["task"].replace("", "other")
    return bank


def _read_bank(path: Path, policy: Policy) -> pd.DataFrame:
    table = _read_table(path, policy)
    if ability_banks.recognises(table):
        return ability_banks.convert(table)
    bank = emobench.convert(table) if emobench.recognises(table) else _convert(table)
    if policy.language:
        bank = _in_language(bank, policy.language, table)
    ids = bank["question_id"]
    for later, name in ids[ids.duplicated()].items():
        earlier = table.where(int(ids[ids == name].index[0]))
        hint = " Choose one language with --fairness-language." if table.has("language") else ""
        raise table.error(int(str(later)), f"question_id '{name}' is also on {earlier}.{hint}")
    keyed = [_keyed(table, *row) for row in bank[["options", "answer"]].itertuples()]
    return bank.assign(**pd.DataFrame(keyed, bank.index, ["options", "answer"]))


def _read_table(path: Path, policy: Policy) -> Table:
    expect = (*QUESTION_COLUMNS, *emobench.COLUMNS, *ability_banks.COLUMNS)
    try:
        table = read_table(path, expect=expect, columns=policy.columns)
    except InputError:
        if headerless := ability_banks.read_headerless(path):
            return headerless
        raise
    named = any(map(table.has, ("question", "scenario", "ctx", "answer")))
    return table if named else ability_banks.read_headerless(path) or table


def _convert(table: Table) -> pd.DataFrame:
    spread = _option_columns(table)
    table.require("question_id", "question", "answer", *(spread or ["options"]))
    bank = table.frame.drop(columns=spread)
    for name in ("question_id", "question", "answer"):
        table.text(name)
    options = _gather(table, spread) if spread else table.lists("options")
    return bank.assign(
        options=pd.Series(options, dtype=object),
        task=table.levels("task") if table.has("task") else "",
        cluster=bank.get("cluster", ""),
    )


def _option_columns(table: Table) -> list[str]:
    """Spreadsheets often give each option a column: A, B, ... or option_a, or option_1."""
    if table.has("options"):
        return []
    for prefix in ("", "option_", "option", "choice_", "choice"):
        for marks in (LETTERS.lower(), range(1, len(LETTERS) + 1)):
            names = [f"{prefix}{mark}" for mark in marks]
            if table.has(*names[:2]):
                return [name for name in names if table.has(name)]
    return []


def _gather(table: Table, names: list[str]) -> list[list[str]]:
    filled = table.frame[names].ne("")
    holes = (filled & ~filled.cummin(axis="columns")).any(axis="columns")
    refuse_rows(table, holes, "an option is blank, though a later one is filled in.")
    return [[cell for cell in row if cell] for row in table.frame[names].values]


def _in_language(bank: pd.DataFrame, language: str, table: Table) -> pd.DataFrame:
    table.require("language")
    chosen = bank[bank["language"].map(level_key) == level_key(language)]
    if chosen.empty:
        found = ", ".join(sorted(set(bank["language"])))
        raise InputError(f"{table.source} has no question in '{language}'. It has: {found}.")
    return chosen


def _keyed(
    table: Table, position: int, listed: Sequence[str], answer: str
) -> tuple[tuple[str, ...], int]:
    options = without_letters([tidy(option) for option in listed])
    if not 2 <= len(options) <= len(LETTERS):
        raise table.error(position, f"a question needs 2 to 26 options, not {len(options)}.")
    if "" in options or len(set(options)) < len(options):
        raise table.error(position, "an option is blank, or stands twice.")
    try:
        return tuple(options), position_of(answer, options)
    except ValueError as problem:
        raise table.error(position, f"the answer {answer[:80]!r} {problem}.") from None


def _refuse_shared_ids(
    bank: pd.DataFrame, paths: Sequence[Path], banks: Sequence[pd.DataFrame]
) -> None:
    for name in bank["question_id"][bank["question_id"].duplicated()]:
        holders = [
            str(path)
            for path, part in zip(paths, banks, strict=True)
            if part["question_id"].eq(name).any()
        ]
        raise InputError(f"question_id '{name}' is in both {' and '.join(holders)}.")
