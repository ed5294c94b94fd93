import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml

from espnet_batching.options import parse
from espnet_batching.samplers.conf import BucketConf, BudgetConf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    speech = np.random.default_rng(0).integers(16_000, 160_000, 600)
    Path("speech_shape").write_text(
        "".join(f"u{i} {n}\n" for i, n in enumerate(speech))
    )
    text = (f"u{i} {n // 4000},500\n" for i, n in enumerate(speech))
    Path("text_shape").write_text("".join(text))
    Path("example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    runpy.run_path("example.py", run_name="__main__")


@pages_with("yaml")
def test_the_yaml_examples_hold_valid_options(page):
    for config in map(yaml.safe_load, blocks(page, "yaml")):
        kind = BucketConf if config.get("batch_type") == "bucket" else BudgetConf
        if config.get("iterator_type") != "stream":
            parse(kind, config.get("batch_conf"), "batch_conf")


def test_every_link_leads_to_a_file():
    recipes = [*ROOT.glob("egs/README.md"), *ROOT.glob("egs/*/*/README.md")]
    broken = [
        (page.name, link)
        for page in PAGES + recipes
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
        if not (page.parent / link).exists()
    ]
    assert not broken


def test_the_options_page_matches_the_options():
    tool = runpy.run_path(str(ROOT / "tools" / "options_page.py"))
    page = tool["PAGE"].read_text(encoding="utf-8")
    assert tool["rewritten"](page) == page, "Run python -m tools.options_page"
