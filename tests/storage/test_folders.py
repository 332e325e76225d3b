"""A project works wherever its folder is."""

import os
import shutil

import pytest

from lakefall import UsageError
from tests.harness import Sandbox


def test_brackets_in_the_folders_name_are_no_pattern(tmp_path):
    box = Sandbox(tmp_path / "sales [1]", {})
    box.item()
    box.deliver({"item/2031-01-01.csv": "k,v\nK,A\n", "item/2031-01-03.csv": "k,v\nK,A\n"})
    shutil.copytree(box.folder, tmp_path / "sales 1")
    for copy in (tmp_path / "sales 1").rglob("*.parquet"):
        copy.write_bytes(b"not this project's")

    assert box.deliver({"item/2031-01-02.csv": "k,v\nK,B\n"}).ok
    assert box.versions() == [("K", "A", 1, 2), ("K", "B", 2, 3), ("K", "A", 3, None)]


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no question mark in a name")
def test_a_question_mark_in_the_path_is_named_before_anything_is_written(tmp_path):
    box = Sandbox(tmp_path / "final?", {})
    box.item()
    with pytest.raises(UsageError, match=r"whose path has a \?"):
        box.deliver({"item/2031-01-01.csv": "k,v\nK,A\n"})
    assert not (box.folder / ".lakefall").exists()
