"""A real Chromium. Any request, script error or dialog fails the action during which it came."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .host import BUILD, DEADLINE_S, TESTS, T, words


class Browser:
    def __init__(self) -> None:
        chromium = shutil.which("chromium")
        assert chromium, "chromium is not installed"
        self.driver = subprocess.Popen(
            words("node", TESTS / "readers/browser.mjs", BUILD / "node/node_modules", chromium),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8",
        )

    def __call__(self, *action: object) -> Any:
        """Takes an action of browser.mjs, and its arguments."""
        assert self.driver.stdin and self.driver.stdout
        print(json.dumps(action), file=self.driver.stdin, flush=True)
        answer = json.loads(self.driver.stdout.readline())
        assert not answer["problems"], answer["problems"]
        return answer["result"]

    def open(self, page: Path, **options: object) -> float:
        """Gives the seconds until it was drawn. For `options`, see browser.mjs."""
        return float(self("open", page.resolve().as_uri(), options)) / 1000

    def press(self, *keys: str) -> None:
        for key in keys:
            self("press", key)

    def search(self, query: str) -> None:
        self.press("/", "Control+a")
        self("type", query)
        self.press("Enter")

    def texts(self, selector: str) -> list[str]:
        """Of the elements that are shown."""
        return list(self("texts", selector))

    def text(self, selector: str) -> str:
        (only,) = self.texts(selector)
        return only

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.communicate(timeout=DEADLINE_S)
