"""The transcripts in the pages about scanning and logs are real output."""

import re
import subprocess

import pytest

from support import write
from support.docs import recipes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "file", "language"), [("scan", "lab.csv", "csv"), ("doctor", "error.log", "log")]
)
def test_commands_print_what_is_shown(tmp_path, page, file, language):
    write(tmp_path, {file: recipes(f"docs/{page}.md", language)[0]})
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(recipes(f"docs/{page}.md", "console")))
    assert steps
    for command, shown in steps:
        done = subprocess.run(f"{command} 2>&1", shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == shown
