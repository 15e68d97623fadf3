"""The form for a model."""

from recovery.agent.dialogue import endpoints
from tests.servers.model import call, calls, error

SECRET = "s3cret-0123456789-abcdef"
MODEL = {"name": "local", "model": "scripted", "context_tokens": 8192, "timeout_seconds": 60, "stream": "on"}


def test_a_models_test_says_whether_it_can_call_tools(owner, model):
    model.plan(calls(call("ping")), error(401, SECRET))
    form = MODEL | {"base_url": model.url, "api_key": SECRET, "temperature": "0.2"}
    pages = [owner.post("/settings/models/new", form, follow=True)]
    pages += [owner.post("/settings/models/local/test", follow=True) for _ in range(2)]
    for page, said in zip(pages, ["can call tools", "API key", "did not call a tool"], strict=True):
        assert (said in page.text, SECRET in page.text) == (True, False)
    assert model.requests[0]["temperature"] == 0.2


def test_a_change_to_a_model_keeps_its_key_and_its_other_parameters(world, owner, model):
    world.model(model.config(api_key=SECRET, parameters={"seed": 7, "temperature": 1}))
    url = "/settings/models/local/change"
    assert owner.post(url, MODEL | {"base_url": "http://localhost:1/v1"}).status_code == 422
    owner.post(url, MODEL)
    settings = endpoints.current(endpoints.named("local").id).settings
    assert (settings["parameters"], model.headers[0]["Authorization"]) == ({"seed": 7}, f"Bearer {SECRET}")
