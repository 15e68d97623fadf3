"""The command `capyweb`. An MCP client waits for the agent-side commands, so those start without the server's code."""

import sys

from capyweb.client import _commands


def main() -> None:
    if sys.argv[1:] and sys.argv[1] in _commands.COMMANDS:
        _commands.run(sys.argv[1:])
    else:
        from capyweb import cli

        cli.main()


if __name__ == "__main__":
    main()
