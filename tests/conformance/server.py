"""The tools, resources and prompts that the suite expects a server to have. As a program, it serves them on stdio."""

import asyncio
import base64
import json
import warnings

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

_BYTES = base64.b64encode(b"Nothing looks inside.").decode()
_IMAGE = {"type": "image", "data": _BYTES, "mimeType": "image/png"}
_STRING = {"type": "string"}
_OPTIONS = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]


def _text(words):
    return {"type": "text", "text": words}


def _embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def _object(**properties):
    return {"type": "object", "properties": properties}


_CONTENT = {
    "test_simple_text": [_text("Plain.")],
    "test_image_content": [_IMAGE],
    "test_audio_content": [{"type": "audio", "data": _BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [_embedded("test://embedded-resource")],
    "test_multiple_content_types": [_text("Mixed."), _IMAGE, _embedded("test://mixed-content-resource")],
}
_FORMS = {
    "test_elicitation": _object(username=_STRING, email=_STRING),
    "test_elicitation_sep1034_defaults": _object(
        name=_STRING | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status=_STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": _object(
        untitledSingle=_STRING | {"enum": ["option1", "option2", "option3"]},
        titledSingle=_STRING | {"oneOf": _OPTIONS},
        legacyEnum=_STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": _STRING | {"enum": ["option1", "option2", "option3"]}},
        titledMulti={"type": "array", "items": {"anyOf": _OPTIONS}},
    ),
}
_FORM = {"method": "elicitation/create", "params": {"message": "Name?", "requestedSchema": _object(name=_STRING)}}
_SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": _text("Hello.")}], "maxTokens": 9},
}
_ROOTS = {"method": "roots/list", "params": {}}
# What each of these tools asks for, round by round.
_ROUNDS = {
    "test_input_required_result_elicitation": [{"user_name": _FORM}],
    "test_input_required_result_sampling": [{"capital_question": _SAMPLE}],
    "test_input_required_result_list_roots": [{"client_roots": _ROOTS}],
    "test_input_required_result_request_state": [{"confirm": _FORM}],
    "test_input_required_result_multiple_inputs": [{"user_name": _FORM, "greeting": _SAMPLE, "client_roots": _ROOTS}],
    "test_input_required_result_multi_round": [{"step1": _FORM}, {"step2": _FORM}],
    "test_input_required_result_tampered_state": [{"confirm": _FORM}],
    "test_input_required_result_capabilities": [{"greeting": _SAMPLE}],
}
_OTHERS = (
    "test_error_handling",
    "test_tool_with_logging",
    "test_tool_with_progress",
    "test_sampling",
    "test_reconnection",
)
SCHEMAS = {name: _object() for name in (*_CONTENT, *_FORMS, *_ROUNDS, *_OTHERS)} | {
    "test_with_header": _object(region=_STRING | {"x-mcp-header": "Region"}),
    "json_schema_2020_12_tool": _object(name=_STRING, address={"$ref": "#/$defs/address"}, phone=_STRING, email=_STRING)
    | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": _object(city=_STRING) | {"$anchor": "addressDef"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["name"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}


async def _list_tools(context, params):
    tools = [types.Tool(name=name, description="For the suite.", input_schema=each) for name, each in SCHEMAS.items()]
    return types.ListToolsResult(tools=tools)


def _next_round(rounds, params):
    """None once all have been answered."""
    if (state := params.request_state or "0") not in map(str, range(len(rounds))):
        raise MCPError(types.INVALID_PARAMS, "That state is not this server's.")
    number = int(state) + (rounds[int(state)].keys() <= (params.input_responses or {}).keys())
    if number == len(rounds):
        return None
    return types.InputRequiredResult.model_validate({"inputRequests": rounds[number], "requestState": str(number)})


async def _call_tool(context, params):
    name, session, said = params.name, context.session, "state-ok"
    if name in _ROUNDS and (asking := _next_round(_ROUNDS[name], params)):
        return asking
    if name in _FORMS:
        said = (await session.elicit_form("Fill this in.", _FORMS[name], context.request_id)).model_dump_json()
    elif name == "test_sampling":
        asked = types.SamplingMessage(role="user", content=types.TextContent(text=params.arguments["prompt"]))
        said = (
            await session.create_message([asked], max_tokens=100, related_request_id=context.request_id)
        ).content.text
    for step in (0, 50, 100) if name.startswith("test_tool_with_") else ():
        if name.endswith("logging"):
            await session.send_log_message("info", f"At {step}.", related_request_id=context.request_id)
        else:
            await session.report_progress(step, 100)
        await asyncio.sleep(0.05)
    result = {"content": _CONTENT.get(name, [_text(said)]), "isError": name == "test_error_handling"}
    return types.CallToolResult.model_validate(result)


async def _list_resources(context, params):
    listed = [
        types.Resource(uri=f"test://{name}", name=name, description=name) for name in ("static-text", "static-binary")
    ]
    return types.ListResourcesResult(resources=listed)


async def _list_templates(context, params):
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(context, params):
    if "nonexistent" in params.uri:
        raise MCPError(types.INVALID_PARAMS, "There is no such resource.", {"uri": params.uri})
    held = {"blob": _BYTES} if params.uri.endswith("binary") else {"text": json.dumps({"uri": params.uri})}
    return types.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, "mimeType": "text/plain"} | held]})


async def _list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="test_simple_prompt", description="For the suite.")])


async def _get_prompt(context, params):
    if params.name == "test_input_required_result_prompt" and (
        asking := _next_round([{"user_context": _FORM}], params)
    ):
        return asking
    arguments = params.arguments or {}
    special = {
        "test_prompt_with_image": _IMAGE,
        "test_prompt_with_embedded_resource": _embedded(arguments.get("resourceUri")),
    }
    content = special.get(params.name, _text(f"Given {arguments}."))
    return types.GetPromptResult.model_validate({"messages": [{"role": "user", "content": content}]})


async def _complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=["paris"]))


async def _accept(context, params):
    return types.EmptyResult()


def build():
    return Server(
        "fixture",
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_templates,
        on_read_resource=_read_resource,
        on_subscribe_resource=_accept,
        on_unsubscribe_resource=_accept,
        on_list_prompts=_list_prompts,
        on_get_prompt=_get_prompt,
        on_completion=_complete,
        on_set_logging_level=_accept,
    )


async def _serve():
    warnings.simplefilter("ignore")  # the later revision deprecates much of what the earlier one requires
    server = build()
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(_serve())
