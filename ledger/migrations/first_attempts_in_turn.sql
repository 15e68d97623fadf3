-- The common case of the journal, at one statement a transition: an operation's first attempt, with nothing else
-- going on. These functions hold no rule. The caller has applied the rules to what it saw, and they write the result
-- only if all of that is still so. A migration reads this file, so a change goes in a new one.
--
-- Each statement of a function sees what was committed before it, so those after the locks see all that they waited
-- for. An operation changes only under its task's lock, so its own can wait for the UPDATE. Conditions that are not
-- meant for an index use IS NOT DISTINCT FROM, so that a plan made while the tables were small stays good.

DROP FUNCTION ledger_begin_first, ledger_may_send_first, ledger_end_first, ledger_may_block, ledger_lock,
    ledger_is_allowed, ledger_is_unchanged;

-- The next three give a row for "yes". In that form the planner writes them into the statement that calls them.

CREATE FUNCTION ledger_held_task(seen ledger_seen) RETURNS SETOF ledger_task LANGUAGE sql STABLE AS $$
    SELECT * FROM ledger_task
    WHERE id = seen.task
      AND (worker, fence, status, takeovers) IS NOT DISTINCT FROM (seen.worker, seen.fence, 'running', 0)
$$;

-- Every fact about an operation has an event, so their number shows whether anything has happened to it.
CREATE FUNCTION ledger_unchanged(seen ledger_seen, events integer) RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
    SELECT true FROM ledger_operation operation
    WHERE id = seen.operation
      AND (task_id, fits_id, must_confirm) IS NOT DISTINCT FROM (seen.task, seen.destination_version, seen.must_confirm)
      AND seen.destination_version = (
          SELECT id FROM ledger_destinationversion WHERE destination_id = operation.destination_id
          ORDER BY number DESC LIMIT 1
      )
      AND NOT EXISTS (SELECT FROM ledger_event WHERE operation_id = seen.operation OFFSET events)
$$;

CREATE FUNCTION ledger_allowed(seen ledger_seen, at timestamptz) RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
    SELECT true FROM ledger_instance
    WHERE NOT paused
      AND at < seen.grant_expires_at
      AND NOT EXISTS (
          SELECT FROM ledger_grantversion
          WHERE grant_id = seen."grant" AND number > seen.grant_version AND change <> 'authorized'
      )
      AND EXISTS (
          SELECT FROM pg_locks
          WHERE locktype = 'advisory' AND objsubid = 1 AND granted AND (classid::bigint << 32 | objid::bigint) = seen.worker
      )
$$;

-- Whether it might have to wait for an open, unknown operation: one under the same grant, or under another of the same
-- agent, or that several tasks call for. `review.blocker_of` says whether it must.
CREATE FUNCTION ledger_may_be_blocked(destination bigint, ours uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    agent bigint := (
        SELECT holder_id FROM ledger_grant
        WHERE id = ours AND (SELECT role = 'agent' FROM ledger_account WHERE id = holder_id)
    );
BEGIN
    PERFORM FROM ledger_operation other
    WHERE state = 'unknown' AND NOT denied AND destination_id IS NOT DISTINCT FROM destination AND (
        (
            SELECT grant_id = ours OR (agent IS NOT NULL AND agent = (SELECT holder_id FROM ledger_grant WHERE id = grant_id))
            FROM ledger_task WHERE id = other.task_id
        )
        OR (SELECT bool_or(name = 'operation.linked') FROM ledger_event WHERE operation_id = other.id)
    );
    RETURN FOUND;
END $$;

-- It gives the message to send, or no row. `go` is how a statement makes it follow `ledger_end_first`.
CREATE FUNCTION ledger_begin_first(
    go boolean, seen ledger_seen, grant_version_id bigint, timeout interval, key_window interval,
    operations_before integer, amounts_before jsonb, operations_after integer, amounts_after jsonb, event jsonb
) RETURNS TABLE (arguments_json text, content bytea) LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz;
BEGIN
    PERFORM FROM ledger_task WHERE id = seen.task AND go FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM FROM ledger_grant
    WHERE id = seen."grant" AND operations_used = operations_before AND amounts_used = amounts_before FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    at := ledger_now();
    UPDATE ledger_operation operation
    SET state = 'unknown', effects = 1, open = true, waiting_for = '', blocked_by_id = NULL, review_at = NULL
    WHERE id = seen.operation
      AND EXISTS (SELECT FROM ledger_held_task(seen), ledger_unchanged(seen, 1), ledger_allowed(seen, at))
      -- A denied operation stays unknown for good, and holds up no task but its own.
      AND 0 = (SELECT count(*) FROM ledger_operation WHERE task_id = seen.task AND denied)
      -- Most often nothing is unknown. `max` sees that in the index, where EXISTS might read the table.
      AND CASE
          WHEN (SELECT max(destination_id) FROM ledger_operation WHERE state = 'unknown' AND NOT denied) IS NULL THEN true
          ELSE NOT ledger_may_be_blocked(destination_id, seen."grant")
      END
    RETURNING operation.arguments_json, operation.content INTO arguments_json, content;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    UPDATE ledger_grant SET operations_used = operations_after, amounts_used = amounts_after WHERE id = seen."grant";
    INSERT INTO ledger_attempt (
        operation_id, number, grant_version_id, destination_version_id, worker, began_at, deadline, deduplicated_until,
        left_out, ending, needs_person, halted, contradicted, cleared_by
    ) VALUES (
        seen.operation, 1, grant_version_id, seen.destination_version, seen.worker, at, at + timeout, at + key_window,
        '', '', false, false, false, ''
    );
    INSERT INTO ledger_event (name, actor, task_id, operation_id, data)
    VALUES ('attempt.began', '', seen.task, seen.operation, event);
    RETURN NEXT;
END $$;

-- It takes no lock, and so no commit. A stop that has yet to commit counts as coming after the send.
CREATE FUNCTION ledger_may_send_first(seen ledger_seen) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz := ledger_now();
BEGIN
    PERFORM FROM ledger_held_task(seen), ledger_unchanged(seen, 2), ledger_allowed(seen, at)
    WHERE at < (SELECT deadline FROM ledger_attempt WHERE operation_id = seen.operation AND number = 1);
    RETURN FOUND;
END $$;

CREATE FUNCTION ledger_end_first(
    seen ledger_seen, answer text, said text, body bytea, named text, review_after interval, event jsonb
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz;
    attempt bigint;
BEGIN
    PERFORM FROM ledger_task WHERE id = seen.task FOR NO KEY UPDATE;
    PERFORM FROM ledger_grant WHERE id = seen."grant" FOR NO KEY UPDATE;
    at := ledger_now();
    UPDATE ledger_operation operation
    SET state = 'recorded', outcome = answer, reference = named, open = review_after IS NOT NULL, review_at = at + review_after
    WHERE id = seen.operation
      AND EXISTS (SELECT FROM ledger_held_task(seen), ledger_unchanged(seen, 2))
      -- Whoever waits for it must be woken, which is not done here.
      AND NOT EXISTS (SELECT FROM ledger_operation WHERE blocked_by_id = seen.operation);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE ledger_attempt SET ending = answer, stopped_at = at WHERE operation_id = seen.operation AND number = 1
    RETURNING id INTO attempt;
    INSERT INTO ledger_evidence (operation_id, attempt_id, source, finding, summary, body, reference, failed, began_at, at)
    VALUES (seen.operation, attempt, 'answer', answer, said, body, named, false, at, at);
    INSERT INTO ledger_event (name, actor, task_id, operation_id, data)
    VALUES ('evidence.answer', '', seen.task, seen.operation, event);
    RETURN true;
END $$;
