"""A task's other pages: its checkpoint, its model's turns and its artifacts."""

from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from ledger import clock
from recovery.agent import checkpoint, interruptions, reading
from recovery.agent.workspace import artifacts, staleness
from recovery.web import authority
from recovery.web.access import Request, page
from recovery.web.rendering import live_page

_CALLS_SHOWN = 50


@page
def task_checkpoint(request: Request, task_id: UUID) -> HttpResponse:
    with reading.snapshot():
        task, now = reading.tasks_for(request.user).get(id=task_id), clock.now()
        point = checkpoint.build(task, now)
        authority.prefetch([task.grant])
        context = {
            "task": task,
            "verified": reading.is_verified(task, reading.operations_by_task([task])[task.id]),
            "point": point,
            "interruption": interruptions.latest(task, point),
            "authority": authority.describe(task.grant, request.user, now),
        }
        return live_page(request, "pages/checkpoint.html", context, title=f"Checkpoint: {task.goal}")


@page
def turns(request: Request, task_id: UUID) -> HttpResponse:
    with reading.snapshot():
        task = reading.tasks_for(request.user).get(id=task_id, plan__isnull=False)
        pages = Paginator(reading.model_calls(task), _CALLS_SHOWN)
        context = {"task": task, "paging": pages.get_page(request.GET.get("page", pages.num_pages))}
        return live_page(request, "pages/turns.html", context, title=f"Turns: {task.goal}")


@page
def artifact(request: Request, task_id: UUID, name: str) -> HttpResponse:
    if not reading.may_read_arguments(request.user):
        raise PermissionDenied
    try:
        number = int(request.GET["version"]) if "version" in request.GET else None
    except ValueError:
        raise Http404 from None
    with reading.snapshot():
        task = reading.tasks_for(request.user).get(id=task_id)
        version = artifacts.stored(task.id, name, number)
        if "download" in request.GET:  # always as plain text: a model wrote it, and it must not run as our page
            headers = {"Content-Disposition": content_disposition_header(True, name) or "attachment"}
            return HttpResponse(bytes(version.content), "text/plain; charset=utf-8", headers=headers)
        context = {
            "task": task,
            "version": version,
            "versions": version.artifact.versions.count(),
            "text": version.text,
            "stale": staleness.present(task.id).changes(version.built_on),
        }
        return live_page(request, "pages/artifact.html", context, title=name)
