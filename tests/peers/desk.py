"""A help desk's server on the Python SDK 2: desk.py PORT streamable-http|http-sse."""

import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import Completion, ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("Desk", log_level="WARNING")
READ_ONLY = ToolAnnotations(read_only_hint=True)

TICKETS = {
    1: "The printer is on fire.",
    2: "CUST-004711 is locked out.",
    3: f"Charge\n4111 1111 1111 1111, with the key ghp_{'a1B2' * 9}.",
}


class Ticket(BaseModel):
    number: int
    text: str


class Contact(BaseModel):
    email: str = Field(json_schema_extra={"format": "email"})


@server.tool(annotations=READ_ONLY)
def read_ticket(number: int) -> Ticket:
    return Ticket(number=number, text=TICKETS[number])


@server.tool(annotations=READ_ONLY)
async def watch_ticket(number: int, context: Context) -> str:
    for step in range(3):
        await context.report_progress(step, 3, TICKETS[number])
    return "watched"


@server.tool(annotations=READ_ONLY)
def find_customer(name: str) -> Contact:
    return Contact(email=f"{name}@example.com")


@server.tool()
def delete_ticket(number: int) -> str:
    return f"deleted {number}"


@server.tool()
def refund(order: str, amount: int) -> str:
    print(f"refunded {order} {amount}", flush=True)
    return "refunded"


@server.tool()
def send_email(text: str) -> str:
    print(f"sent {text}", flush=True)
    return "sent"


@server.resource("handbook://holidays")
def holidays() -> str:
    return "Thirty days."


@server.resource("crm://customers/all")
def customers() -> str:
    return "Ada, Grace"


@server.resource("crm://customers/{number}")
def customer(number: str) -> str:
    return f"Customer {number} pays with 5555 5555 5555 4444."


@server.prompt()
def greeting() -> str:
    return "Say hello."


@server.prompt()
def customer_summary() -> str:
    return "Sum up the customer."


@server.completion()
async def complete(_reference, _argument, _context):
    return Completion(values=["7"])


server.run("sse" if sys.argv[2] == "http-sse" else sys.argv[2], port=int(sys.argv[1]))
