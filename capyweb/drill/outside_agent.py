"""An agent that has only MCP, and a standing grant on the card's terms."""

from capyweb.drill.injecting import DidNotLand
from capyweb.drill.instance import plain_client
from capyweb.drill.scene import Scene
from recovery.drills.results import Json


class OutsideAgent:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._token = scene.instance.token("agent", name=scene.name)
        scene.post("/grants", scene.start_grant() | {"holder": scene.name})

    def send(self, arguments: Json, *, business_key: str) -> Json:
        """Calls the destination's tool, and returns what a model would be told."""
        params = {"name": f"{self._scene.name}__send", "arguments": arguments | {"business_key": business_key}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json, text/event-stream"}
        with plain_client(timeout=60) as client:
            answer = client.post(f"{self._scene.instance.url}/mcp", json=message, headers=headers)
        if not (told := answer.raise_for_status().json().get("result", {}).get("structuredContent")):
            raise DidNotLand(f"The call over MCP was not taken: {answer.text}")
        return dict(told)

    def task_id(self) -> str:
        """Of the task that its first call became. An agent is shown only its own."""
        tasks = self._scene.instance.call("GET", "/tasks", token=self._token).raise_for_status().json()["tasks"]
        return str(tasks[-1]["id"])
