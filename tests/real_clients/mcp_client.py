"""The official Python client: `python mcp_client.py ERA COMMAND...`

It prints the tools, and then the result of the call on each line that it reads.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main(era, command, *args):
    async with Client(
        StdioServerParameters(command=command, args=list(args), env=dict(os.environ)), mode=era
    ) as client:
        print(json.dumps(plain(await client.list_tools()) | {"version": client.protocol_version}), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                result = plain(await client.call_tool(**json.loads(line)))
            except Exception as error:
                result = {"raised": repr(error)}
            print(json.dumps(result), flush=True)


asyncio.run(main(*sys.argv[1:]))
