"""Finds the examples of a Markdown page, and runs them in order in the current folder."""

import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

FENCED = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
# These would look like examples and escape the test.
REFUSED = {"", "bash", "shell", "console", "zsh", "py", "python3", "pycon", "C", "cpp"}

AROUND_FRAGMENT = """
#include <clquant/clquant.h>
#include <stdio.h>
#include <stdlib.h>
int main(void)
{
    clq_error error;
    clq_context *context;
    if (clq_context_create(NULL, &context, &error) != CLQ_OK)
        return 1;
    {
%s
    }
}
"""


@dataclass
class Example:
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def examples_in(page):
    text = page.read_text()
    blocks = [
        Example(page, text.count("\n", 0, match.start(3)) + 1, match[2], textwrap.dedent(match[3]))
        for match in FENCED.finditer(text)
    ]
    refused = [str(block) for block in blocks if block.language in REFUSED]
    assert not refused, f"fence these as sh, python or c to be run, or else as text: {refused}"
    return [block for block in blocks if block.language in ("sh", "python", "c")]


def run_shell(example, script, environment):
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, f"{example} failed:\n{example.code}\n{done.stdout[-1500:]}{done.stderr[-3000:]}"


def run_c(example, environment):
    """It stays as example.c, for a later example to build."""
    is_whole = "int main" in example.code
    Path("example.c").write_text(example.code if is_whole else AROUND_FRAGMENT % example.code)
    flags = "-std=c11 -Wall -Wextra -Werror" + ("" if is_whole else " -Wno-unused")
    script = f"cc {flags} example.c -o example $(pkg-config --cflags --libs clquant) -lm && ./example"
    run_shell(example, script, environment)


def run_page(page, environment):
    """Python examples run in this process and share their names, as in one session."""
    names = {"__name__": "__main__"}
    for example in examples_in(page):
        if example.language == "sh":
            run_shell(example, example.code, environment)
        elif example.language == "c":
            run_c(example, environment)
        else:
            exec(compile("\n" * (example.line - 1) + example.code, page, "exec"), names)


def write_commands(folder, scripts):
    """Makes a shell script for each name."""
    for name, script in scripts.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\nset -e\n{textwrap.dedent(script)}\n")
        path.chmod(0o755)


# A test must not change the system, so it only asks whether the packages exist.
APT_GET = """
    [[ $1 == install ]] && command -v apt-cache >/dev/null || exit 0
    for package in "${@:2}"; do
        [[ $package == -* || $package == *.deb ]] || apt-cache show "$package" >/dev/null
    done
"""
