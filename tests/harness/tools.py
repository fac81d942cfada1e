"""Where the product and the programs that test it are."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "tests/peers"


def _from_environment(name: str, default: str) -> Path:
    return Path(os.environ.get(name) or ROOT / default).absolute()


TOOLS = _from_environment("TOOLGATE_TOOLS", ".tools")
WASM = _from_environment("TOOLGATE_WASM", "dist/toolgate.wasm")
TOOLGATE = _from_environment("TOOLGATE", "dist/toolgate")
NODE_MODULES = TOOLS / "node/node_modules"

ENVOY = Path(os.environ.get("ENVOY") or shutil.which("envoy") or TOOLS / "envoy/envoy")
OLDEST_ENVOY = TOOLS / "oldest-envoy/envoy"
ENVOYS = {"envoy": ENVOY, "oldest-envoy": OLDEST_ENVOY}


def program(virtualenv: str, name: str = "python") -> Path:
    """A program of the virtualenv `python`, `mcp1` or `cmcp`."""
    return TOOLS / virtualenv / "bin" / name


def daemon(name: str) -> Path:
    """Debian keeps these off an ordinary user's PATH."""
    return Path(shutil.which(name) or f"/usr/sbin/{name}")


def postgres_program(name: str) -> Path:
    """Debian keeps the server's programs off the PATH, in a directory for each version."""
    debian = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(debian, key=lambda path: float(path.parts[-3]), default=Path(name))
