"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [path.relative_to(ROOT).as_posix() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
SHELLS = ("sh", "bash", "shell")
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each fenced block's language and text."""
    return _BLOCK.findall((ROOT / page).read_text("utf-8"))


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text("utf-8"))


def commands(block):
    """Each line of a shell block as words, without its comment, variables or trailing `&`."""
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line.rstrip("& "), comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words:
            yield words
