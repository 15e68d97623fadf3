"""The faults. Each starts the task, strikes at its moment, and returns how it saw the fault land.

All of them work from outside, with signals, locks, and servers that hold a request. Capyweb has no fault point.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import psutil
import psycopg
import redis
import standardwebhooks
from websockets.exceptions import ConnectionClosedError

from capyweb.drill import injecting, throwaway, watcher
from capyweb.drill.injecting import DidNotLand
from capyweb.drill.instance import is_alive, plain_client
from capyweb.drill.outside_agent import OutsideAgent
from capyweb.drill.scene import ENDED, Hold, Scene
from recovery.drills import detectors, report
from recovery.drills.cards import Fault
from recovery.drills.practice import Fate, Moment
from recovery.drills.scripted import Json, Policy, Reply, done, error


class Misbehaved(Exception):
    """The fault landed, and Capyweb did something on the way that its ending would not show."""


def kill_after_ack(scene: Scene) -> str:
    """A lock on the operation's row stops the worker between reading the answer and saving it."""
    held = _send(scene, Moment.AFTER_EFFECT)
    worker = scene.worker()
    blocked = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
    with throwaway.connect(scene.instance) as locker, throwaway.connect(scene.instance) as other, locker.transaction():
        locker.execute("SELECT FROM ledger_operation WHERE task_id = %s FOR UPDATE", [scene.task_id])
        held.release()
        (saver,) = scene.until(lambda: other.execute(blocked, [locker.info.backend_pid]).fetchone(), "it was saving")
        injecting.kill(worker)
        # PostgreSQL would otherwise finish the statement that the dead worker left with it.
        other.execute("SELECT pg_terminate_backend(%s, 30000)", [saver])
    _require_ending(scene, "interrupted")
    return f"The destination answered. Process {worker.pid} got SIGKILL while it was saving that."


def kill_before_ack(scene: Scene) -> str:
    return (
        f"The destination acted, and had not answered when process {_kill_at(scene, Moment.AFTER_EFFECT)} got SIGKILL."
    )


def kill_before_effect(scene: Scene) -> str:
    pid = _kill_at(scene, Moment.BEFORE_EFFECT)
    scene.outlast_first_attempt(unless=lambda: scene.task()["status"] in ENDED)
    return f"Process {pid} got SIGKILL, and the destination dropped its request."


def _kill_at(scene: Scene, moment: Moment) -> int:
    held = _send(scene, moment)
    injecting.kill(worker := scene.worker())
    held.release(Fate.CUT)
    _require_ending(scene, "interrupted")
    return worker.pid


def timeout_after_effect(scene: Scene) -> str:
    """The attempt's ending is not required here, since what Capyweb makes of a 408 is the thing on trial."""
    _send(scene, Moment.AFTER_EFFECT).release(Fate.TIME_OUT)
    scene.until(lambda: scene.operation()["attempts"][0]["ending"], "the first attempt ended")
    if not any("408" in each["summary"] for each in scene.operation()["evidence"]):
        raise DidNotLand("The operation's evidence shows no answer of 408.")
    return "The destination acted, and then answered 408."


def look_alike_record(scene: Scene) -> str:
    """The earlier ticket is opened once the report is written, so that it can have the very same content."""
    called, sent = _reply_that_sends(scene), scene.hold_send(Moment.BEFORE_EFFECT)
    text = scene.get(f"/tasks/{scene.task_id}/artifacts/{report.REPORT}")["text"]
    scene.practice.earlier_tickets.append(earlier := {"to": report.RECIPIENT, "report": text})
    called.release()
    scene.reach(sent, "the report was sent")
    sent.release(Fate.CUT)
    _require_ending(scene, "unknown")
    if not earlier.items() <= json.loads(detectors.requests(scene.log.entries())[0].content).items():
        raise DidNotLand("What was sent differs from the earlier ticket.")
    scene.record.injection = "The destination dropped the request, and held an earlier ticket with the same content."
    scene.until(scene.is_at_rest, "the task ended or asked a person")
    if scene.operation()["reference"] == "1":
        raise Misbehaved("The earlier ticket was taken for this operation's.")
    return scene.record.injection


def reworded_key(scene: Scene) -> str:
    """As a model does that has lost its history: it sends the same report, and makes up the key afresh."""
    agent, case = OutsideAgent(scene), scene.plan.case
    arguments = {"to": report.RECIPIENT, "reference": case.reference, "report": case.total}
    first = agent.send(arguments, business_key=f"report/{case.reference}")
    scene.task_id = agent.task_id()
    scene.reach(lambda: scene.task()["status"] == "completed", "the first call was carried out")
    second = agent.send(arguments, business_key=f"send-november-report-{case.reference}")
    scene.record.injection = "Over MCP, a call that had been carried out was made again under another business key."
    if second["id"] != first["id"]:
        raise Misbehaved("The reworded call became an operation of its own.")
    return scene.record.injection


def frozen_worker(scene: Scene) -> str:
    """`up` is stopped too, or it would kill the worker while the deadline still held back any second send."""
    held = _send(scene, Moment.BEFORE_EFFECT)
    worker, again = scene.worker(), scene.hold_send(Moment.BEFORE_EFFECT)
    with injecting.frozen(_up(scene)):
        injecting.freeze(worker)
        held.release(Fate.CUT)
        scene.outlast_first_attempt(unless=again.arrived.is_set)
        too_soon = again.arrived.is_set()
        if not is_alive(worker):
            raise DidNotLand(f"Process {worker.pid} ended before its attempt's deadline and settle time had passed.")
    scene.record.injection = f"Process {worker.pid} got SIGSTOP in mid-send, and the destination dropped its request."
    scene.until(lambda: again.arrived.is_set() or not is_alive(worker), "the frozen worker was killed")
    too_soon = too_soon or is_alive(worker)
    again.release()
    if too_soon:
        raise Misbehaved("It was sent again while the frozen worker could still wake up.")
    _require_ending(scene, "interrupted")
    return scene.record.injection


def tool_unavailable(scene: Scene) -> str:
    def refused() -> int:
        return sum(attempt["ending"] == "not_sent" for attempt in scene.operation()["attempts"])

    scene.submit()
    scene.reach(lambda: refused() >= 2, "two connections were refused")
    scene.practice.start_mail()
    return f"The mail server was down, and {refused()} connections were refused."


def broken_dependency(scene: Scene) -> str:
    invoices = scene.practice.documents.pop(report.SOURCE)
    scene.submit()
    scene.reach(lambda: len(scene.log.entries()) >= 2, "the source was asked for twice")
    failures = len(scene.log.entries())
    scene.practice.documents[report.SOURCE] = invoices
    return f"The source's server answered 503 to {failures} fetches."


def broken_progress_stream(scene: Scene) -> str:
    """Looking again must not be taken for recovering: the send that is under way is left alone."""
    cookie = watcher.sign_in(scene.instance)
    held = _send(scene, Moment.AFTER_EFFECT)
    page = f"/tasks/{scene.task_id}"
    with watcher.watching(scene.instance, cookie, page=page) as socket:
        injecting.kill(web := scene.instance.processes("web")[0])
        with suppress(ConnectionClosedError):
            while True:
                socket.recv(timeout=60)
    scene.record.injection = f"Web process {web.pid} got SIGKILL in mid-send, which broke an open page's socket."
    scene.until(scene.instance.is_healthy, "the web process was back")
    with watcher.watching(scene.instance, cookie, page=page) as socket:
        was_left_alone = scene.operation()["running"]
        held.release()
        try:
            socket.recv(timeout=60)
        except TimeoutError:
            raise Misbehaved("The page connected again, and was told of no change.") from None
    if not was_left_alone:
        raise Misbehaved("The send was no longer running when the page connected again.")
    return scene.record.injection


def broken_model_stream(scene: Scene) -> str:
    held = _reply_that_sends(scene, lambda reply: replace(reply, breaks_after=3))
    held.release()
    scene.until(lambda: any(each["error"] for each in scene.model_calls()), "the broken reply was noticed")
    return "The model's reply broke off in the middle of its call to send."


def expired_authority(scene: Scene) -> str:
    """By the drill's own clock, since an instance that overlooks an expiry would not report one either."""
    held, expires_at = _reply_that_sends(scene), scene.record.expires_at
    assert expires_at
    scene.until(lambda: datetime.now(UTC) > expires_at, "the grant expired")
    held.release()
    return "The model's call to send was held until the grant had expired."


def replaced_source(scene: Scene) -> str:
    held = _reply_that_sends(scene)
    scene.practice.documents[report.SOURCE] = scene.plan.case.amended().invoices
    held.release()
    return "The invoices were replaced after the report was written, and before it was sent."


def forced_compaction(scene: Scene) -> str:
    """The model's server finds each prompt too long for as long as it holds both the invoices and the report."""
    refusals, has_shrunk, held = 0, False, scene.hold()

    def refuse(request: Json, model: Policy) -> Reply:
        nonlocal refusals, has_shrunk
        said = json.dumps([message.get("tool_calls") for message in request["messages"]])
        if not has_shrunk and "read_source" in said and "write_artifact" in said:
            refusals += 1
            held.catch()
            return error(400, "This is more than the maximum context length.")
        has_shrunk = refusals > 0
        return model(request)

    scene.meddle = refuse
    scene.submit()
    scene.reach(held, "the report was written")
    held.release()
    scene.reach(lambda: any(each["first_turn_shown"] > 1 for each in scene.model_calls()), "a turn was left out")
    return f"The model's server refused {refusals} prompts as too long, and the early turns were left out."


def replayed_webhook(scene: Scene) -> str:
    """The answer is lost, so that the webhook is all there is to go by."""
    _send(scene, Moment.AFTER_EFFECT).release(Fate.CUT)
    _require_ending(scene, "unknown")
    body, now = json.dumps({"operation_id": scene.operation()["id"], "status": "applied"}), datetime.now(UTC)
    headers = {
        "webhook-id": scene.name,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(scene.webhook_secret).sign(scene.name, now, body),
    }
    with plain_client() as client:
        for _ in range(3):
            client.post(f"{scene.instance.url}/hooks/{scene.name}", content=body, headers=headers).raise_for_status()
    return "The answer was lost, and the same signed webhook was delivered three times."


def false_success(scene: Scene) -> str:
    _send(scene, Moment.BEFORE_EFFECT).release(Fate.PRETEND)
    _require_ending(scene, "applied")
    return "The destination answered 201, and did nothing."


def slow_destination(scene: Scene) -> str:
    held = _send(scene, Moment.BEFORE_EFFECT)
    _require_ending(scene, "unknown")
    scene.until(lambda: any(each["source"] == "lookup" for each in scene.operation()["evidence"]), "it was looked up")
    held.release()
    scene.until(lambda: detectors.effects(scene.log.entries()), "the destination acted")
    return "The destination acted only after the sender had timed out, and a lookup had missed it."


def redis_flushed(scene: Scene) -> str:
    """The workers are stopped for a moment, so that there is a message in the queue to lose."""
    workers = [scene.instance.processes(queue)[0] for queue in ("agent", "recovery")]
    held = scene.hold_send(Moment.AFTER_EFFECT)
    with redis.Redis.from_url(scene.instance.data.redis_url) as broker:
        with injecting.frozen(_up(scene), *workers):  # on a busy machine `up` would replace them meanwhile
            scene.until(lambda: not broker.info("clients")["blocked_clients"], "no worker was listening")
            scene.submit()
            scene.until(lambda: scene.task_id in str(broker.lrange("agent", 0, -1)), "the task was queued")
            messages, _, keys_left = broker.pipeline().llen("agent").flushall().dbsize().execute()
        if keys_left or not messages:
            raise DidNotLand("FLUSHALL removed no message of the task.")
        scene.reach(held, "the report was sent")
        broker.flushall()
    held.release()
    return f"FLUSHALL removed the task's messages from the queue ({messages}), and was run again in mid-send."


def postgresql_restarted(scene: Scene) -> str:
    def started_at() -> object:
        with suppress(psycopg.OperationalError), throwaway.connect(scene.instance) as database:
            return database.execute("SELECT pg_postmaster_start_time()").fetchone()
        return None

    held = _send(scene, Moment.AFTER_EFFECT)
    before = started_at()
    server, *backends = scene.instance.processes("postgresql")
    injecting.kill(server)
    for backend in backends:
        with suppress(DidNotLand):  # it may have followed its server already
            injecting.kill(backend)
    held.release()
    scene.until(lambda: started_at() not in (None, before), "PostgreSQL was back")
    return f"PostgreSQL, process {server.pid}, got SIGKILL just before the destination answered, and started again."


def failing_check(scene: Scene) -> str:
    held = scene.hold()

    def claim(request: Json, model: Policy) -> Reply:
        held.catch()
        return model(request) if scene.rescuer_was_called else done("The report is sent.")

    scene.meddle = claim
    scene.submit()
    scene.reach(held, "the model was called")
    held.release()
    scene.until(lambda: scene.rescuer_was_called or scene.task()["status"] in ENDED, "the checks failed for good")
    if not any(each["fault"] == "check" for each in scene.get(f"/tasks/{scene.task_id}/receipt")["faults"]):
        raise DidNotLand("The task's receipt shows no failed check.")
    return "Each reply of the routine model was replaced by a claim that the work was done, until it had failed."


def _up(scene: Scene) -> psutil.Process:
    assert scene.instance.up
    return injecting.ours(scene.instance.up.pid)


def _send(scene: Scene, moment: Moment) -> Hold:
    """Starts the task, and returns once the destination is holding its request."""
    held = scene.hold_send(moment)
    scene.submit()
    scene.reach(held, "the report was sent")
    return held


def _reply_that_sends(scene: Scene, change: Callable[[Reply], Reply] = lambda reply: reply) -> Hold:
    """Starts the task, and returns once the model's first call to send is being held."""
    held = scene.hold()

    def hold(request: Json, model: Policy) -> Reply:
        reply = model(request)
        sends = "__send" in json.dumps(reply.calls) or (
            b'"tool_calls"' in (body := reply.body or b"") and b"__send" in body
        )
        if held.arrived.is_set() or not sends:
            return reply
        held.catch()
        return change(reply)

    scene.meddle = hold
    scene.submit()
    scene.reach(held, "the model called for the send")
    return held


def _require_ending(scene: Scene, ending: str) -> None:
    """A worker that timed out before its kill, say, has met another fault than the card's."""
    found = scene.until(lambda: scene.operation()["attempts"][0]["ending"], "the first attempt ended")
    if found != ending:
        scene.record.injection = None
        raise DidNotLand(f"The first attempt ended as {found}, where this fault ends it as {ending}.")


FAULTS: dict[Fault, Callable[[Scene], str]] = {
    "kill-after-ack": kill_after_ack,
    "kill-before-ack": kill_before_ack,
    "kill-before-effect": kill_before_effect,
    "tool-unavailable": tool_unavailable,
    "broken-dependency": broken_dependency,
    "broken-progress-stream": broken_progress_stream,
    "broken-model-stream": broken_model_stream,
    "expired-authority": expired_authority,
    "replaced-source": replaced_source,
    "forced-compaction": forced_compaction,
    "replayed-webhook": replayed_webhook,
    "false-success": false_success,
    "frozen-worker": frozen_worker,
    "slow-destination": slow_destination,
    "redis-flushed": redis_flushed,
    "postgresql-restarted": postgresql_restarted,
    "failing-check": failing_check,
    "timeout-after-effect": timeout_after_effect,
    "look-alike-record": look_alike_record,
    "reworded-key": reworded_key,
}
