"""The fixtures that the conformance suite asks of a server, on the Python SDK: server.py PORT.

The suite's own reference server is not in its npm package.
"""

import sys
import warnings

import basics
import interaction
import tasks
from mcp.server.mcpserver import MCPServer
from mcp.server.streamable_http import EventMessage, EventStore


class Events(EventStore):
    """Keeps every event, so that a client can resume a stream."""

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        stream, _ = self.events[int(last_event_id)]
        for number, (other, message) in enumerate(list(self.events)):
            if number > int(last_event_id) and other == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


warnings.simplefilter("ignore")  # The SDK deprecates what the older revisions still test.
server = MCPServer("fixtures", version="1", extensions=[tasks.Tasks()], log_level="WARNING")
for module in (basics, interaction, tasks):
    module.register(server)
server.run("streamable-http", port=int(sys.argv[1]), event_store=Events(), retry_interval=100)
