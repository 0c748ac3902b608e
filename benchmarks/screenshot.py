"""Generates docs/screenshot.png, with answers and telemetry from the built-in models.

Usage, from the checkout: .venv/bin/python -m benchmarks.screenshot
"""

import tempfile
from pathlib import Path

from tests.support.browser import BrowserProfile, launch_chromium
from tests.support.lab import Lab

SMALL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
PANES = [
    {"model_name": SMALL_MODEL, "settings": {"temperature": 0}},
    {"model_name": LARGE_MODEL, "settings": {"temperature": 0}},
    {
        "model_name": LARGE_MODEL,
        "settings": {"temperature": 0},
        "context_text": "Answer with code only.",
    },
]
VIEWPORT = {"width": 1440, "height": 740}
PROMPTS = [
    "What is a palindrome? Answer in one sentence.",
    "Write a short Python function that checks for one.",
]


def main():
    with tempfile.TemporaryDirectory() as directory:
        lab = Lab(Path(directory) / "data").start_server()
        try:
            session = lab.api.create_session(*PANES, title="Palindromes in Python")
            for prompt in PROMPTS:
                lab.api.run_prompt(session, prompt)
            with launch_chromium() as browser:
                tab = BrowserProfile(
                    browser, lab, viewport=VIEWPORT, device_scale_factor=2
                ).open_tab(session)
                tab.page.wait_for_selector(".hljs-keyword")
                tab.page.evaluate("document.fonts.ready")
                tab.page.locator(".transcript").evaluate("view => view.scrollTop = 0")
                tab.page.screenshot(path="docs/screenshot.png")
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main()
