"""`make real-model`: gives the report task of docs/reference/models.md to a real model, and prints what it really did.

It exits 0 if the task is verified and 1 if not, which is how a weak model should end.
"""

import argparse
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path

from tests import example
from tests.real_model import ollama
from tests.servers.instance import Instance


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="one that you already serve. Left out, a tiny one is fetched and served")
    parser.add_argument("--base-url", default="http://localhost:11434/v1")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capyweb-real-model-")))
        base_url = arguments.base_url if arguments.model else stack.enter_context(ollama.serving(folder))
        instance, office = stack.enter_context(Instance(folder / "instance")), folder / "office"
        task = example.run(instance, office, base_url=base_url, model=arguments.model or ollama.NAME, seconds=4000)
        for call in instance.call("GET", f"/tasks/{task['id']}/model-calls").json()["calls"]:
            _print_call(call)
        _print_result(task, instance.call("GET", f"/tasks/{task['id']}/checkpoint").json(), office)
    sys.exit(not task["verified"])


def _print_call(call):
    usage, turn = call["usage"], call["turn"]
    if turn is None:
        print(f"\nNo reply. {call['error']}")
        return
    cut = ", cut off" if turn["cut_off"] else ""
    print(f"\nTurn {turn['number']}: {usage['input_tokens']} tokens in, {usage['output_tokens']} out{cut}")
    lines = [("told", turn["note"]), ("said", turn["text"])]
    for each in turn["tool_calls"]:
        lines += [("called", f"{each['name']} {each['arguments']}"), ("got", each["result"])]
    for label, text in lines:
        if text:
            print(f"  {label:7}{textwrap.shorten(text, 200)!r}")


def _print_result(task, point, office):
    used = task["model"]
    print(f"\n{task['status'].capitalize()} after {used['turns']} turns and {used['seconds']} s of the model's time.")
    if task["reason"]:
        print(f"Layer: {task['layer']}. {task['reason']}")
    for check in point["verified"]["checks"]:
        print("  passes" if check["passed"] else "  fails ", check["description"])
    print("In the destination's folder:", [file.name for file in office.glob("reports/*")])


if __name__ == "__main__":
    main()
