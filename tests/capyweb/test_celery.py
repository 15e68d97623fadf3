from capyweb import draining
from capyweb.celery import app
from recovery.workers import stopping


def test_a_worker_that_stops_on_an_error_lets_its_tasks_go_and_is_bounded_once(monkeypatch):
    bounds = []
    monkeypatch.setattr(stopping, "_whole_worker", bytearray(1))
    monkeypatch.setattr(draining, "bound_this_worker", lambda: bounds.append(True))
    (step,) = (each(None) for each in app.steps["worker"] if each.__module__ == "capyweb.celery")
    step.close(None)
    assert stopping.is_asked()
    step.close(None)
    assert bounds == [True]
