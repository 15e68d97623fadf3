"""An outside agent, as the API sees one."""

from ledger.models import Operation
from tests.servers.shop import order
from tests.world import call


class Agent:
    def __init__(self, world, name="bot", **terms):
        self.world, self.client = world, world.api("agent", name)
        self.grant = world.standing_grant(name, **terms)

    def post(self, path, body=None):
        return call(self.client, "POST", path, body or {})

    def offer(self, arguments=None, *, key="order/1", destination="shop", **more):
        request = {"key": key, "destination": destination, "action": "send", "arguments": arguments or order()}
        return self.post("/operations", request | more)

    def propose(self, *arguments, **fields):
        response = self.offer(*arguments, **fields)
        assert response.status_code in (200, 201), response.content
        self.id = response.json()["id"]
        return response.json()

    def act(self, what, **body):
        return self.post(f"/operations/{self.id}/{what}", body)

    def read(self):
        return self.client.get(f"/api/v1/operations/{self.id}").json()

    @property
    def task(self):
        return Operation.objects.get(id=self.id).task
