"""Submitting, reading, stopping and resuming tasks."""

from uuid import UUID

from ninja import Router, Status

from ledger.models import Status as TaskStatus
from recovery.agent import control, reading, submitting
from recovery.api import shapes
from recovery.api.access import OWNER, OWNER_OR_AGENT, Request
from recovery.api.shapes import PAGE_SIZE

router = Router()


@router.post("/tasks", auth=OWNER_OR_AGENT, response={200: shapes.TaskOut, 201: shapes.TaskOut})
def submit_task(request: Request, body: submitting.NewTask) -> Status[shapes.TaskOut]:
    """Starts a task of fixed steps, or one that a model plans. The same key and content again get it with a 200."""
    task, created = submitting.submit(body, by=request.auth)
    return Status(201 if created else 200, read_task(request, task.id))


@router.get("/tasks", response=shapes.TaskPage)
def list_tasks(request: Request, status: TaskStatus | None = None, before: UUID | None = None) -> shapes.TaskPage:
    """The newest 100 tasks, without their grants and operations. For older ones, pass `next` as `before`."""
    with reading.snapshot():
        tasks = reading.tasks_for(request.auth)
        tasks = reading.older_than(tasks, tasks.get(id=before)) if before else tasks
        found = list((tasks.filter(status=status) if status else tasks)[: PAGE_SIZE + 1])
        page = found[:PAGE_SIZE]
        operations = reading.operations_by_task(page)
    briefs = [shapes.task_brief(task, operations[task.id]) for task in page]
    return shapes.TaskPage(tasks=briefs, next=page[-1].id if len(found) > PAGE_SIZE else None)


@router.get("/tasks/{task_id}", response=shapes.TaskOut)
def read_task(request: Request, task_id: UUID) -> shapes.TaskOut:
    """A task with its grant, and its operations in the order of the steps."""
    with reading.snapshot():
        return shapes.task(reading.tasks_for(request.auth).get(id=task_id), request.auth)


@router.post("/tasks/{task_id}/stop", auth=OWNER_OR_AGENT, response=shapes.TaskOut)
def stop_task(request: Request, task_id: UUID) -> shapes.TaskOut:
    """Stops a task for good. Nothing more is sent, and what was sent is still reconciled."""
    control.stop(task_id=reading.tasks_for(request.auth).get(id=task_id).id, by=request.auth)
    return read_task(request, task_id)


@router.post("/tasks/{task_id}/resume", auth=OWNER, response=shapes.TaskOut)
def resume_task(request: Request, task_id: UUID) -> shapes.TaskOut:
    """Lets a parked task go on, or a model's task that has failed."""
    control.resume(task_id=task_id, by=request.auth)
    return read_task(request, task_id)
