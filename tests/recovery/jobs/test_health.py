"""A part that is alive and cannot do its job is not healthy."""

from datetime import timedelta

from django.db import connection
from django.db.models.functions import Now

from recovery.runtime import health
from recovery.runtime.models import Worker


def test_a_live_worker_that_takes_none_of_the_due_work_does_not_count(world, shop):
    world.destination(shop.config())
    world.skip(seconds=40)
    assert health.check()["agent"]  # it has taken nothing, since there was nothing
    world.submit()
    assert not health.check()["agent"]
    Worker.objects.update(worked_at=Now() + timedelta(seconds=40))
    assert health.check()["agent"]  # the queue is long, and moving


def test_a_database_that_cannot_write_a_new_file_does_not_count(world):
    assert health.check()["database"]
    with connection.cursor() as cursor:
        cursor.execute("SET temp_file_limit = 0")
    try:
        assert not health.check()["database"]
    finally:
        connection.close()
