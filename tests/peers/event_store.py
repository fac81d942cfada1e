"""An event store for servers on the Python SDK, 1.x or 2.x."""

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
