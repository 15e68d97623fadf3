import pytest
from celery.signals import worker_shutting_down

from capyweb import draining, roles
from capyweb.celery import app
from recovery.runtime import stopping


def test_a_worker_that_stops_on_an_error_lets_its_tasks_go_and_is_bounded_once(monkeypatch):
    bounds = []
    monkeypatch.setattr(stopping, "_whole_worker", bytearray(1))
    monkeypatch.setattr(draining, "bound_this_process", lambda: bounds.append(True))
    (step,) = (each(None) for each in app.steps["worker"] if each.__module__ == "capyweb.celery")
    step.close(None)
    assert stopping.is_asked()
    step.close(None)
    assert bounds == [True]


def test_a_worker_exits_with_status_1_unless_a_signal_stopped_it(monkeypatch):
    monkeypatch.setattr(stopping, "_whole_worker", bytearray(1))
    monkeypatch.setattr(draining, "bound_this_process", lambda: None)
    monkeypatch.setattr(roles, "_load", lambda *_: None)
    monkeypatch.setattr(roles, "_quieten_celery", lambda: None)
    monkeypatch.setattr(app, "worker_main", lambda _: worker_shutting_down.send("recovery@here"))
    roles.worker("recovery")
    monkeypatch.setattr(app, "worker_main", lambda _: None)
    with pytest.raises(SystemExit, match="1"):
        roles.worker("recovery")
