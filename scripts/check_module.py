"""Fails if the module is too large, or imports something that the oldest Envoy lacks."""

import sys

from harness import envoy, tools
from harness.catalog import entry, plugin_config, tool
from harness.process import free_port

# Only a guard against an accident. The benchmark measures what matters, which is Envoy's start.
MAX_BYTES = 5_000_000


def main() -> str | None:
    size = tools.WASM.stat().st_size
    print(f"{tools.WASM.name} has {size:,} bytes")
    if size > MAX_BYTES:
        return f"error: the module may have at most {MAX_BYTES:,} bytes"
    # Envoy links every import when it loads a module, whether or not it is ever called.
    listener = envoy.Listener(plugin_config([entry(tool("example"))]), free_port())
    loaded = envoy.validate(envoy.bootstrap([listener]), tools.OLDEST_ENVOY)
    if loaded.returncode:
        return f"{loaded.stderr}\nerror: the oldest supported Envoy cannot load the module"
    print("the oldest supported Envoy links all of its imports")
    return None


if __name__ == "__main__":
    sys.exit(main())
