import csv
import errno
import os
import unicodedata

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.table_files import read

from fairness_suite.tables import write_csv, write_text


def replies(texts):
    ids = [f"q{number}" for number in range(len(texts))]
    return pd.DataFrame({"question_id": ids, "reply": texts, "correct": True}, dtype=object)


def saved_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@given(st.lists(st.text("'=+-@\t\r\n \",;|#\0a1") | st.text(), min_size=1, max_size=6))
def test_what_is_written_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(replies(texts), path)
    assert not any(row["reply"].startswith(tuple("=+-@\t\r")) for row in saved_rows(path))
    cleaned = [text.replace("\r\n", "\n").replace("\r", "\n").strip() for text in texts]
    expected = [unicodedata.normalize("NFC", text).strip("\ufeff\u200b") for text in cleaned]
    assert read(path).frame["reply"].tolist() == expected


def test_other_readers_see_a_clean_table(tmp_path):
    path = tmp_path / "new" / "t.csv"
    frame = pd.DataFrame(
        {
            "question_id": ["é", "=1+1"],
            "correct": pd.array([False, None], dtype="boolean"),
            "gap": [-0.5, None],
            "@note": ["'=1+1", None],
        }
    )
    write_csv(frame, path)
    assert saved_rows(path) == [
        {"question_id": "é", "correct": "0", "gap": "-0.5", "'@note": "''=1+1"},
        {"question_id": "'=1+1", "correct": "", "gap": "", "'@note": ""},
    ]
    assert pd.read_csv(path).columns[0] == "question_id"
    assert read(path).frame["@note"].tolist() == ["'=1+1", ""]


def test_awkward_replies(tmp_path):
    huge = 'x,"\n' * 250_000 + "end"
    limit = csv.field_size_limit()
    write_csv(replies([huge, "a\0b", "c\ud83d"]), tmp_path / "t.csv")
    assert read(tmp_path / "t.csv").text("reply").tolist() == [huge, "a\0b", "c\ufffd"]
    assert csv.field_size_limit() == limit


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "t.csv"
    write_text(path, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*t\.csv"):
        write_csv(replies(["new"]), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"t\.txt"):
        write_text(tmp_path / "file" / "t.txt", "text")


def test_rewriting_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "t.txt", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
