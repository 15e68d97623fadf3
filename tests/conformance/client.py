"""The connector as the suite's client: it lists the tools at the address that it is given, and sends to each."""

import os
import sys
import time

from ledger import exact_json
from recovery.connectors.base import Request
from recovery.connectors.mcp_tools.listing import parse_tools
from recovery.connectors.registry import connect


def main(url):
    tools, whole = {}, connect("mcp", {"url": url})
    whole.report_tools_to(lambda listed: tools.update({each.name: each for each in parse_tools(listed)}) or {})
    print(whole.probe(time.monotonic() + 20).summary)
    given = exact_json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    for call in given or [{"name": name, "arguments": _arguments(each, tools)} for name, each in tools.items()]:
        connector = connect("mcp", {"url": url, "actions": {"it": tools[call["name"]].own_settings()}})
        asked = {"operation_id": "1", "action": "it", "arguments": call["arguments"]}
        request = Request(**asked, content=connector.prepare(**asked).content, deadline=time.monotonic() + 20)
        print(call["name"], connector.send(request, lambda left_out="": None))


def _arguments(tool, tools):
    """One scenario wants another tool's schema back, as its client has kept it."""
    values = {"number": 2, "object": next(iter(tools.values())).schema}
    return {name: values.get(tool.arguments[name].get("type"), "text") for name in tool.required}


if __name__ == "__main__":
    main(sys.argv[-1])
