import re
from collections import Counter

from manual import DOCS

SOURCE = DOCS.parent / "src" / "e2cam"


def test_no_two_classes_share_a_name():
    texts = (file.read_text() for file in SOURCE.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"(?m)^ *class (\w+)[(:]", text))
    assert "Run" in names
    assert [name for name, count in names.items() if count > 1] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (DOCS / "architecture.md").read_text())
    assert named
    assert [name for name in named if not (SOURCE / name).is_file()] == []
