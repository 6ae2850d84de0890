"""The `command` check of feedback.py's coding tasks: runs the tests of one function on the draft from stdin."""

import re
import sys
from typing import Any

from feedback_tasks import FUNCTIONS


def first_failure(draft: str, tests: list[tuple[str, Any]]) -> str | None:
    code = re.search(r"^def .*(\n([ \t].*)?)*", draft, re.MULTILINE)
    if not code:
        return "There is no function."
    # A model wrote it, so it gets no imports and no files.
    names = "abs all any bool dict enumerate filter float int isinstance len list map max min range reversed round set"
    names += " sorted str sum tuple zip Exception IndexError TypeError ValueError ZeroDivisionError"
    scope: dict[str, Any] = {"__builtins__": {name: getattr(sys.modules["builtins"], name) for name in names.split()}}
    try:
        exec(code[0], scope)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    for call, wanted in tests:
        try:
            result = eval(call, scope)
        except Exception as error:
            return f"{call} should return {wanted!r}, but raised {type(error).__name__}"
        if result != wanted:
            return f"{call} should return {wanted!r}, but returned {result!r}"
    return None


if __name__ == "__main__":
    sys.exit(first_failure(sys.stdin.read(), FUNCTIONS[int(sys.argv[1])][2]))
