"""A destination in a process of its own. POST /SECONDS answers that much later, and GET counts the repeats."""

import asyncio
import json
import socket
import sys
from collections import Counter

import h11

effects = Counter()


async def answer(reader, writer):
    connection, body = h11.Connection(h11.SERVER), b""
    while not isinstance(event := connection.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(65536))
        elif isinstance(event, h11.Request):
            delay = float(event.target[1:])
        else:
            body += event.data
    if body:
        effects[json.loads(body)["to"]] += 1
        await asyncio.sleep(delay)
    said = b"{}" if body else b"%d" % (effects.total() - len(effects))
    writer.write(b"HTTP/1.1 201 Created\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(said), said))
    writer.close()


async def main():
    await (
        await asyncio.start_server(answer, sock=socket.socket(fileno=int(sys.argv[1])), backlog=1024)
    ).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
