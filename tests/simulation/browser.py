"""Headless Chromium, for the pages of `tenure simulate --report`."""

import json
import os

from scheduler.simulation.render.report import page

MARKUP = """"'><script>document.title=1</script><img src=x.png>&amp;{{7*7}}"""
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # Its sandbox refuses to start as root.
    *["--no-sandbox"] * (os.geteuid() == 0),
]


class Tab:
    """A tab of Chromium, driven by the DevTools protocol over a pipe."""

    def __init__(self, process, file):
        self.process, self.file = process, file
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def show(self, found, width=1280, scheme="light"):
        """Findings, or a whole page."""
        self.file.write_text(found if isinstance(found, str) else page(found), encoding="utf-8")
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        self.call("Page.navigate", url=self.file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self.receive())

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """The expression's value for every matching element `e`."""
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def call(self, method, **params):
        command = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium exited"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)
