from pathlib import Path

import pytest

from examples import examples_of, run

ROOT = Path(__file__).parents[2]
PAGES = [page for page in ("README.md", "docs/python.md", "docs/own-client.md") if (ROOT / page).exists()]
EXAMPLES = {f"{page}:{n}": code for page in PAGES for n, code in enumerate(examples_of(ROOT / page), 1)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name):
    run(EXAMPLES[name])
