"""A page on an origin of its own, in a real Chromium."""

import json
import queue
import tempfile

from harness import tools
from harness.process import START_TIMEOUT, Process
from harness.upstream import Upstream

CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-proxy-server",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


class Site(Upstream):
    """Serves `peers/page.html`."""

    def __init__(self):
        super().__init__()
        self.origin = f"http://127.0.0.1:{self.port}"

    def visit(self, **job):
        """What the page could read."""
        findings = queue.Queue()

        def serve(exchange):
            if exchange.path == "/job":
                exchange.respond(job)
            elif exchange.path == "/findings":
                findings.put(json.loads(exchange.body))
                exchange.respond()
            else:
                page = (tools.PEERS / "page.html").read_text()
                exchange.respond(page, headers={"content-type": "text/html"})

        self.on_request(serve)
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
            Process([*CHROMIUM, f"--user-data-dir={profile}", self.origin]),
        ):
            return findings.get(timeout=START_TIMEOUT)
