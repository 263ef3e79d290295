from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.common.by import By

from stepwell.reports.findings import in_curves
from tests.browser import chromium
from tests.helpers import arrays, own, python, shop, table

HOSTILE = "<img src=x onerror=document.title='run'>$a_$"
BROKEN_PICTURES = "return [...document.images].filter(image => !image.naturalWidth).length"


@pytest.mark.parametrize("classes", [3, 100])
def test_the_page_stands_alone_and_shows_names_as_text(train, classes):
    names = np.array([HOSTILE, *(f"class {n}" for n in range(1, classes))])
    y = np.maximum(np.arange(2000) % (classes + 20) - 20, 0)
    x = np.random.default_rng(0).integers(0, 256, (2000, 6, 6), np.uint8)
    run = train(*arrays(x_train=x, y_train=names[y]), *own("linear"), "optimizer.lr=0.002")
    assert all((run.folder / name).stat().st_size for name in ("curves.png", "confusion.png"))
    page = (run.folder / "report.html").rename("alone.html").absolute()
    with chromium() as browser:
        browser.get(page.as_uri())
        text = browser.find_element(By.TAG_NAME, "body").text
        assert HOSTILE in text and "optimizer.lr 0.002 0.001" in text and "beta1" not in text
        assert len(browser.find_elements(By.TAG_NAME, "img")) == 2 + 24
        assert browser.execute_script(BROKEN_PICTURES) == 0 and browser.title != "run"


def test_several_runs_are_compared_without_tensorflow(train):
    runs = [train(*table(shop()), f"optimizer.lr={rate}") for rate in (1e-5, 0.01)]
    assert "Köln" in (runs[0].folder / "report.html").read_text()
    Path("outputs").mkdir()
    Path("outputs/curves.png").write_text("mine")
    code = "import sys, stepwell.cli; stepwell.cli.main(sys.argv[1:]); print(*sys.modules)"
    assert "tensorflow" not in python(code, "report", *runs).split()
    page = Path("outputs/report.html").read_text()
    assert page.index("<td>run1") < page.index("<td>run0") and "against optimizer.lr" in page
    assert Path("outputs/curves.png").read_text() == "mine"
    assert Path("outputs/report-curves.png").exists()


@pytest.mark.parametrize(
    ("held_out", "expected"),
    [
        ([0.9, 0.6, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9], ["Overfitting from epoch 3"]),
        ([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2], ["It was still improving"]),
        ([0.9, 0.6, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5], ["Overfitting from epoch 3"]),
        ([0.9, 0.6, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2], []),
    ],
)
def test_findings(held_out, expected):
    history = [{"epoch": n, "loss": 1 / n, "val_loss": v} for n, v in enumerate(held_out, 1)]
    config = {"optimizer.lr": 0.1, "optimizer.weight_decay": 0, "data.name": "table"}
    found = in_curves(history, {"status": "finished", "monitor": "val_loss"}, config)
    assert [f.text[: len(start)] for f, start in zip(found, expected, strict=True)] == expected
