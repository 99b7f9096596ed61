"""The examples of the manual and the README. Those of one page run as one program."""

import re

import pytest

from support import REPOSITORY


@pytest.mark.parametrize(
    ("page", "downloads"),
    [
        ("docs/python.md", False),
        pytest.param("docs/python.md", True, marks=pytest.mark.slow),
        pytest.param("README.md", True, marks=pytest.mark.slow),
    ],
)
def test_examples(page, downloads):
    text = (REPOSITORY / page).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    chosen = [example for example in examples if ("from_pretrained" in example) == downloads]
    assert chosen
    exec("\n".join(chosen), {})  # noqa: S102
