"""Clients of pages: a plain request, and headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.needs import need, need_posix

_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
_PATIENCE_SECONDS = 60


def ask(url, rest="", body=None, **headers):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST" if body else "GET", parts.path + rest, body, named)
        response = connection.getresponse()
        return response.status, response.read().decode()


def chromium_command(profile):
    program = shutil.which("chromium")
    need(program, "Chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [program, *_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if is_root else [])]


@contextmanager
def browser_tab(profile):
    need_posix("inherited pipes")
    # Chromium reads descriptor 3 and writes descriptor 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
    command = [*shell, *chromium_command(profile), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._calls, self._session = process, b"", 0, {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def call(self, method, **parameters):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._next_message()).get("id") != self._calls:
            self.events.append(reply)
        return reply.get("result", {})

    def _next_message(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def value(self, script):
        """What a script gives, or None if it fails, as it does between two pages."""
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return reply.get("result", {}).get("value")

    def until(self, script):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := self.value(script)):
            assert time.monotonic() < deadline, (script, self.value("document.body.innerText"))
            time.sleep(0.02)
        return found

    @contextmanager
    def turning(self):
        """Wait for the page that the block leads to."""
        self.value("window.isOld = true")
        yield
        self.until("!window.isOld && document.readyState == 'complete'")

    def open(self, url):
        with self.turning():
            self.call("Page.navigate", url=url)

    def click(self, selector):
        script = f"""(() => {{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})()"""
        x, y = self.until(script)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            more = {"text": "\r", "windowsVirtualKeyCode": 13} if key == "Enter" else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **more)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def submit(self, selector, text):
        self.click(selector)
        self.call("Input.insertText", text=text)
        with self.turning():
            self.press("Enter")

    def resize(self, width, height):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
