from pathlib import Path

import pytest

from examples import examples_of, run

ROOT = Path(__file__).parents[2]
GUIDES = [f"docs/{page.name}" for page in sorted(ROOT.glob("docs/guide-*.md"))]
PAGES = [page for page in ("README.md", "docs/python.md", "docs/own-client.md", *GUIDES) if (ROOT / page).exists()]
EXAMPLES = {f"{page}:{n}": code for page in PAGES for n, code in enumerate(examples_of(ROOT / page), 1)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name):
    run(EXAMPLES[name])


def test_the_readme_shows_what_its_first_example_prints():
    assert EXAMPLES["README.md:1"].output
