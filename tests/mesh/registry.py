"""The release's image of the module, served on loopback."""

import json
import socket
import tarfile

from harness import tools
from harness.process import run
from harness.upstream import Upstream

PORT = 5000
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


class Image:
    url = f"oci://localhost:{PORT}/toolgate-filter:1"

    def __init__(self, directory):
        script = tools.ROOT / "scripts/dist.sh"
        done = run([script, directory], env={"TOOLGATE": str(tools.TOOLGATE)}, timeout=280)
        assert done.returncode == 0, done.stderr
        [archive] = directory.glob("*.oci.tar")
        with tarfile.open(archive) as layout:
            files = [member for member in layout if member.isfile()]
            self.blobs = {it.name.rsplit("/", 1)[-1]: layout.extractfile(it).read() for it in files}
        [manifest] = json.loads(self.blobs["index.json"])["manifests"]
        self.sha256 = manifest["digest"].removeprefix("sha256:")


class Registry(Upstream):
    def __init__(self, image):
        super().__init__(address=("127.0.0.1", PORT))
        self._image = image
        self.on_request(self._answer)

    def _answer(self, exchange):
        image = self._image
        match exchange.path.split("/")[2:]:
            case [""]:
                exchange.respond({})
            case ["toolgate-filter", "manifests", _]:
                exchange.respond(image.blobs[image.sha256], headers={"content-type": MANIFEST})
            case ["toolgate-filter", "blobs", digest]:
                exchange.respond(image.blobs[digest.removeprefix("sha256:")])
            case _:
                exchange.respond(status=404)

    def _serve(self, connection):
        # Clients try TLS first.
        if connection.recv(1, socket.MSG_PEEK) == b"\x16":
            return connection.close()
        super()._serve(connection)
