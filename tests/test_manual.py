"""The manual's `sh` examples are run, and its `python` examples are the files that they name."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import ROOT, photos, write

DOCS = ROOT / "docs"
# Pages in one group share their runs.
GROUPS = [("data", "export"), ("schedules", "optimizers", "models", "resuming"), ("sweeps",)]


def make_the_readers_files():
    photos("photos", each=4)
    random = np.random.default_rng(0)
    birds = {"species": ["Adelie", "Gentoo"] * 30, "island": ["Dream", "Biscoe", "Dream"] * 20}
    pd.DataFrame(birds | {"mass": random.normal(4000, 400, 60)}).to_csv("penguins.csv", index=False)
    ratings = random.integers(1, 6, (200, 3))
    pd.DataFrame(ratings, columns=["userId", "movieId", "rating"]).to_csv(
        "ratings.csv", index=False
    )


@pytest.mark.parametrize("pages", GROUPS, ids="-".join)
def test_the_manuals_commands_work(stepwell, pages):
    make_the_readers_files()
    text = "".join((DOCS / f"{page}.md").read_text() for page in pages)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            runpy.run_path(write(code.split()[1], code))
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line)
            assert program == "stepwell"
            # The default photo run downloads a ResNet, and takes 30 epochs for so few photos.
            quick = ["model=cnn", "data.image_size=16"] * (
                "outputs/photos" in line and "train" in arguments
            )
            stepwell(*arguments, *quick)


def test_every_page_is_run_and_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *DOCS.glob("*.md")]
    with_commands = {page.stem for page in pages[1:] if "```sh" in page.read_text()}
    assert with_commands == {page for group in GROUPS for page in group}
    for page in pages:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert Path(page.parent, target).exists(), (page, target)


def test_the_config_reference_is_current():
    page = runpy.run_path(DOCS / "write_config.py")["page"]()
    assert (DOCS / "config.md").read_text() == page, "Run: python docs/write_config.py"
