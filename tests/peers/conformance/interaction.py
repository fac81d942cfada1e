"""Tools that ask the client for input: during the call, or in further round trips."""

from mcp import types
from mcp.server.mcpserver import Context

DEFAULTS = {
    "name": {"type": "string", "default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
UNTITLED = {"type": "string", "enum": ["a", "b"]}
TITLED = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
ENUMS = {
    "untitledSingle": UNTITLED,
    "titledSingle": {"type": "string", "oneOf": TITLED},
    "legacyEnum": {**UNTITLED, "enumNames": ["A", "B"]},
    "untitledMulti": {"type": "array", "items": UNTITLED},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}

QUESTION = {"role": "user", "content": {"type": "text", "text": "Say something."}}
SAMPLE = {"method": "sampling/createMessage", "params": {"messages": [QUESTION], "maxTokens": 50}}
ROOTS = {"method": "roots/list", "params": {}}


def form(field="name", type="string"):
    schema = {"type": "object", "properties": {field: {"type": type}}, "required": [field]}
    return {"method": "elicitation/create", "params": {"message": field, "requestedSchema": schema}}


def ask(requests, state=None):
    return types.InputRequiredResult(input_requests=requests, request_state=state)


def register(server):
    register_requests(server)
    register_round_trips(server)


def register_requests(server):
    async def elicit(ctx, message, properties):
        schema = {"type": "object", "properties": properties}
        answer = await ctx.session.elicit_form(message, schema, ctx.request_context.request_id)
        return f"Elicitation completed: action={answer.action}, content={answer.content}"

    @server.tool(description="Samples.")
    async def test_sampling(prompt: str, ctx: Context):
        messages = [types.SamplingMessage(role="user", content={"type": "text", "text": prompt})]
        reply = await ctx.session.create_message(
            messages, max_tokens=100, related_request_id=ctx.request_context.request_id
        )
        return f"LLM response: {reply.content.text}"

    @server.tool(description="Elicits.")
    async def test_elicitation(message: str, ctx: Context):
        return await elicit(
            ctx, message, {key: {"type": "string"} for key in ("username", "email")}
        )

    @server.tool(description="Elicits, with defaults.")
    async def test_elicitation_sep1034_defaults(ctx: Context):
        return await elicit(ctx, "Defaults", DEFAULTS)

    @server.tool(description="Elicits, with each kind of enumeration.")
    async def test_elicitation_sep1330_enums(ctx: Context):
        return await elicit(ctx, "Enumerations", ENUMS)


def register_round_trips(server):
    def asking(name, requests, state=None):
        def tool(ctx: Context):
            if (ctx.input_responses or {}).keys() >= requests.keys():
                return f"state-ok: {ctx.input_responses}"
            return ask(requests, state)

        server.add_tool(tool, name, description="Asks for input once.")

    prefix = "test_input_required_result_"
    asking("test_streaming_elicitation", {"user_name": form()})
    asking(prefix + "elicitation", {"user_name": form()})
    asking(prefix + "sampling", {"capital_question": SAMPLE})
    asking(prefix + "list_roots", {"client_roots": ROOTS})
    asking(prefix + "request_state", {"confirm": form("ok", "boolean")}, "asked")
    asking(prefix + "tampered_state", {"confirm": form("ok", "boolean")}, "asked")
    several = {"user_name": form(), "greeting": SAMPLE, "client_roots": ROOTS}
    asking(prefix + "multiple_inputs", several, "asked")

    @server.tool(prefix + "multi_round", description="Asks for input twice.")
    def multi_round(ctx: Context):
        step = {None: "step1", "step1": "step2"}.get(ctx.request_state)
        return ask({step: form()}, step) if step else f"Thanks for {ctx.input_responses}"

    @server.tool(prefix + "capabilities", description="Asks for what the client can give.")
    def capabilities(ctx: Context):
        offers = {"sampling": SAMPLE, "elicitation": form()}
        return ask(
            {k: v for k, v in offers.items() if getattr(ctx.client_capabilities, k) is not None}
        )

    @server.prompt(prefix + "prompt", description="Asks for input once.")
    def prompt(ctx: Context):
        return "A prompt." if ctx.input_responses else ask({"user_context": form("context")})
