"""`audit tail -f` with a cursor file."""

import json

from harness import tools
from harness.process import Process, wait_until


class Follower:
    """Appends to one file, and keeps one cursor, through all its starts."""

    def __init__(self, directory):
        self.output, self.cursor = directory / "audit.jsonl", directory / "audit.cursor"
        self.output.touch()

    def start(self, service):
        tail = [tools.TOOLGATE, "audit", "tail", "-f", "--json", "--cursor-file", self.cursor]
        return Process(
            ["sh", "-c", f'exec "$@" >>{self.output}', "sh", *tail], env=service.command_env
        )

    def ids(self):
        lines = self.output.read_text().splitlines(keepends=True)
        return [json.loads(line)["entry_id"] for line in lines if line.endswith("}\n")]

    def wait_for(self, entries):
        wanted = {entry["entry_id"] for entry in entries}
        wait_until(lambda: wanted <= set(self.ids()), "the follower to have every entry")

    def wait_for_cursor(self, entry):
        wait_until(
            lambda: self.cursor.exists() and entry["entry_hash"] in self.cursor.read_text(),
            "the cursor",
        )
