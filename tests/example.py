"""Runs an example of the docs as it is printed, against an instance and a model of the caller's."""

import json
import re
import subprocess
from pathlib import Path

from tests.servers.instance import CAPYWEB, wait_for

DOCS = Path(__file__).parents[1] / "docs"


def run(instance, folder, *, base_url, model, seconds=60):
    """The report of docs/reference/models.md."""
    names = {"http://localhost:11434/v1": json.dumps(base_url)[1:-1], "qwen2.5:7b": json.dumps(model)[1:-1]}
    return run_page("reference/models.md", instance, folder, names, seconds=seconds)


def run_page(page, instance, folder, names, *, seconds=60):
    """Returns the task, once it has ended or waits for a person."""
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (script,) = [block for block in blocks if "api /tasks" in block]
    ours = {".venv/bin/capyweb": CAPYWEB[0], "http://127.0.0.1:8000": instance.url, "/tmp/office": str(folder), **names}
    for printed, actual in ours.items():
        assert printed in script
        script = script.replace(printed, actual.replace("'", "'\\''"))
    environment = instance.environment | {"no_proxy": "*"}
    said = subprocess.run(["sh", "-e"], input=script, env=environment, capture_output=True, text=True, check=True)
    tasks = [task for task in instance.call("GET", "/tasks").json()["tasks"] if task["key"] in script]
    assert len(tasks) == 1, said.stdout

    def at_rest():
        task = instance.call("GET", f"/tasks/{tasks[0]['id']}").json()
        has_ended = task["status"] in ("completed", "failed", "stopped")
        return task if has_ended or any(operation["question"] for operation in task["operations"]) else None

    return wait_for(at_rest, seconds=seconds, explain=lambda: instance.output)
