"""The command, in a directory of its own."""

import json

import yaml

from harness import tools
from harness.catalog import tool
from harness.process import run

READ_ONLY = {"readOnlyHint": True}
LOOKUP = tool("lookup", {"q": {"type": "string"}}, annotations=READ_ONLY)
POST = tool("post", {"text": {"type": "string"}, "copies": {"type": "integer"}})


class Command:
    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *arguments, status=0, env=None):
        done = run([tools.TOOLGATE, *arguments], cwd=self.directory, env=env)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, **options).stdout)

    def documents(self, *arguments):
        return list(yaml.safe_load_all(self(*arguments).stdout))

    def imports(self, *arguments, **options):
        """Adds to catalog.json."""
        flags = ["--approved-by", "security-team", "--catalog", "catalog.json"]
        return self("catalog", "import", *flags, *arguments, **options)

    def write(self, name, content):
        """Text and bytes as they are, and anything else as JSON, which is YAML too."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def deploy(self, catalog, policy=None, **settings):
        self.write("catalog.json", catalog)
        if policy:
            self.write("policies/rules.cedar", policy)
            settings["policies"] = "policies"
        self.write("toolgate.yaml", {"catalog": "catalog.json", **settings})

    @property
    def catalog(self):
        return json.loads((self.directory / "catalog.json").read_text())
