"""Headless Chromium, and a real TensorBoard on loopback for it to open."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1400,1400"),
)
# TensorBoard's older tabs keep their text in shadow roots.
ALL_TEXT = """
const text = node => node.nodeType === Node.TEXT_NODE ? node.data
  : ['STYLE', 'SCRIPT'].includes(node.nodeName) ? ''
  : [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(text).join(' ');
return text(document.body);
"""


@contextlib.contextmanager
def chromium():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium's sandbox refuses to start as root.
        for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.getuid() == 0)):
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


@contextlib.contextmanager
def tensorboard(folder):
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(folder)]
    command += ["--host", "127.0.0.1", "--port", "0", "--load_fast", "false"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
            yield next(filter(None, addresses))[0]
        finally:
            server.terminate()


def wait_for_text(browser, *wanted):
    def is_shown(_):
        text = browser.execute_script(ALL_TEXT)
        return all(part in text for part in wanted)

    WebDriverWait(browser, 60).until(is_shown)
