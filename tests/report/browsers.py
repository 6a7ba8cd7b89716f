"""One small interface to two browsers. Playwright cannot drive a stock Firefox, so BiDi does."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

HEIGHT = 800
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_FIREFOX_OFFLINE = 'user_pref("services.settings.server", "data:,#remote-settings-dummy/v1");'
_KEYS = {"Tab": "\ue004", "Enter": "\ue007"}


def program(*names):
    """CI must have it. Elsewhere its tests are skipped."""
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on the PATH")
    return path


class Chromium:
    def __init__(self, page):
        self.page = page

    def open(self, url, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})
        self.page.goto("about:blank")
        self.page.goto(url)

    def run(self, function):
        return self.page.evaluate(function)

    def press(self, key):
        self.page.keyboard.press(key)


class Firefox:
    def __init__(self, socket):
        self.socket, self.numbers = socket, count()
        self._call("session.new", capabilities={})
        self.tab = self._call("browsingContext.create", type="tab")["context"]

    def open(self, url, width):
        size = {"width": width, "height": HEIGHT}
        self._call("browsingContext.setViewport", context=self.tab, viewport=size)
        for place in ("about:blank", url):
            self._call("browsingContext.navigate", context=self.tab, url=place, wait="complete")

    def run(self, function):
        expression = f"Promise.resolve(({function})()).then(found => JSON.stringify(found ?? null))"
        found = self._call(
            "script.evaluate",
            expression=expression,
            target={"context": self.tab},
            awaitPromise=True,
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def press(self, key):
        strokes = [{"type": stroke, "value": _KEYS[key]} for stroke in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self._call("input.performActions", context=self.tab, actions=[keyboard])

    def _call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        answer = json.loads(self.socket.recv(timeout=60))
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def chromium(folder):
    path = program("chromium", "google-chrome")
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=path, args=_OFFLINE).new_page())


@contextmanager
def firefox(folder):
    command = [program("firefox-esr", "firefox"), "--headless", "--profile", str(folder)]
    command += ["--remote-debugging-port", "0"]
    (folder / "user.js").write_text(_FIREFOX_OFFLINE)
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}  # or it ignores that line
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = next(line for line in process.stderr if "listening on" in line).split()[-1]
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
            process.communicate()
