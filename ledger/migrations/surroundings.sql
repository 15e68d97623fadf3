-- A change to an operation is decided in Python, on a snapshot, and written only if that snapshot still holds.
-- These functions read and compare. They hold no rule. A migration reads this file, so a change goes in a new one.

DROP FUNCTION ledger_begin_first, ledger_may_send_first, ledger_end_first, ledger_may_be_blocked, ledger_allowed,
    ledger_unchanged, ledger_held_task;
DROP TYPE ledger_seen;

-- True for any two that `resources.overlap` would be true for, and for a few more: lower() folds only ASCII here.
CREATE FUNCTION ledger_may_overlap(ours text[], theirs text[]) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT ours = '{}' OR theirs = '{}'
        OR lower(ours::text COLLATE "C")::text[] && lower(theirs::text COLLATE "C")::text[]
        OR octet_length(ours::text || theirs::text) <> length(ours::text || theirs::text)
$$;

-- A row's xmin changes with every update. Every fact about an operation has an event, so their number covers its
-- attempts, evidence, questions and decisions. The settings keep a plan that was made for small tables good later.
CREATE FUNCTION ledger_surroundings(
    of_operation uuid,
    OUT operation_xmin xid, OUT task_xmin xid, OUT events bigint,
    OUT grant_version bigint, OUT destination_version bigint,
    OUT is_paused boolean, OUT worker_is_present boolean, OUT has_neighbours boolean, OUT blocks_others boolean
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT
        ours.xmin,
        task.xmin,
        (SELECT count(*) FROM ledger_event WHERE operation_id = ours.id),
        (
            SELECT id FROM ledger_grantversion WHERE grant_id = task.grant_id AND change <> 'authorized'
            ORDER BY number DESC LIMIT 1
        ),
        (SELECT id FROM ledger_destinationversion WHERE destination_id = ours.destination_id ORDER BY number DESC LIMIT 1),
        (SELECT paused FROM ledger_instance WHERE id = 1),
        task.worker IS NOT NULL AND EXISTS (
            SELECT FROM pg_lock_status() held
            WHERE locktype = 'advisory' AND objsubid = 1 AND granted
              AND (classid::bigint << 32 | objid::bigint) = task.worker
        ),
        -- Four parts, so that each has a small index to itself.
        EXISTS (
            SELECT FROM ledger_operation
            WHERE state = 'unknown' AND NOT denied AND destination_id = ours.destination_id AND id <> ours.id
              AND (identity = ours.identity OR ledger_may_overlap(ours.resources, resources))
        ) OR EXISTS (
            SELECT FROM ledger_operation
            WHERE delayed AND open AND destination_id = ours.destination_id AND id <> ours.id
              AND ledger_may_overlap(ours.resources, resources)
        ) OR EXISTS (
            SELECT FROM ledger_operation WHERE state = 'unknown' AND digest = ours.digest AND id <> ours.id
        ) OR EXISTS (
            SELECT FROM ledger_operation WHERE task_id = ours.task_id AND denied AND id <> ours.id
        ),
        EXISTS (SELECT FROM ledger_operation WHERE blocked_by_id = ours.id)
    INTO operation_xmin, task_xmin, events, grant_version, destination_version,
        is_paused, worker_is_present, has_neighbours, blocks_others
    FROM ledger_operation ours JOIN ledger_task task ON task.id = ours.task_id
    WHERE ours.id = of_operation;
END $$;

-- Takes the locks in their usual order. Each statement here sees what was committed before it, so the last sees all
-- that the others waited for. A null in place of a grant's counters means that the change does not depend on them.
CREATE FUNCTION ledger_lock_if_unchanged(
    of_task uuid, of_grant uuid, of_operation uuid, stamp text, operations integer, amounts jsonb
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM ledger_task WHERE id = of_task FOR NO KEY UPDATE;
    PERFORM FROM ledger_grant
    WHERE id = of_grant AND (operations IS NULL OR (operations_used, amounts_used) = (operations, amounts))
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM FROM ledger_operation WHERE id = of_operation AND task_id = of_task FOR NO KEY UPDATE;
    RETURN ledger_surroundings(of_operation)::text = stamp;
END $$;

-- The same for a change to a task. An operation's events are its task's too.
CREATE FUNCTION ledger_task_stamp(of_task uuid) RETURNS text LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT xmin::text || ' ' || (SELECT count(*) FROM ledger_event WHERE task_id = of_task)
        FROM ledger_task WHERE id = of_task
    );
END $$;

CREATE FUNCTION ledger_lock_task_if_unchanged(of_task uuid, stamp text) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM ledger_task WHERE id = of_task FOR NO KEY UPDATE;
    RETURN ledger_task_stamp(of_task) = stamp;
END $$;
