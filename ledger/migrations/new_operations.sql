-- Lets an operation be proposed and begun in one commit. These functions read and compare, and hold no rule.
-- A migration reads this file, so a change goes in a new one.

DROP FUNCTION ledger_surroundings;

-- It takes an operation's columns and not its id alone, so that it can speak of one that is not stored yet.
-- PostgreSQL inlines it into its callers, whose settings keep a plan that was made for small tables good later.
CREATE FUNCTION ledger_around(
    of_operation uuid, of_task uuid, of_grant uuid, of_destination bigint, its_worker bigint,
    its_identity text, its_resources text[], its_digest text
) RETURNS TABLE (
    grant_version bigint, destination_version bigint, destination_status text,
    is_paused boolean, worker_is_present boolean, has_neighbours boolean, blocks_others boolean
) LANGUAGE sql STABLE AS $$
    SELECT
        (SELECT id FROM ledger_grantversion WHERE grant_id = of_grant AND change <> 'authorized' ORDER BY number DESC LIMIT 1),
        (SELECT id FROM ledger_destinationversion WHERE destination_id = of_destination ORDER BY number DESC LIMIT 1),
        (SELECT status FROM ledger_destination WHERE id = of_destination),
        (SELECT paused FROM ledger_instance WHERE id = 1),
        its_worker IS NOT NULL AND EXISTS (
            SELECT FROM pg_lock_status() held
            WHERE locktype = 'advisory' AND objsubid = 1 AND granted
              AND (classid::bigint << 32 | objid::bigint) = its_worker
        ),
        -- Four parts, so that each has a small index to itself.
        EXISTS (
            SELECT FROM ledger_operation
            WHERE state = 'unknown' AND NOT denied AND destination_id = of_destination AND id <> of_operation
              AND (identity = its_identity COLLATE "C" OR ledger_may_overlap(its_resources, resources))
        ) OR EXISTS (
            SELECT FROM ledger_operation
            WHERE delayed AND open AND destination_id = of_destination AND id <> of_operation
              AND ledger_may_overlap(its_resources, resources)
        ) OR EXISTS (
            -- The arguments all take the identity's collation, under which this index could not be searched.
            SELECT FROM ledger_operation
            WHERE state = 'unknown' AND digest = its_digest COLLATE "default" AND id <> of_operation
        ) OR EXISTS (
            SELECT FROM ledger_operation WHERE task_id = of_task AND denied AND id <> of_operation
        ),
        EXISTS (SELECT FROM ledger_operation WHERE blocked_by_id = of_operation)
$$;

-- A row's xmin changes with every update. Every fact about an operation has an event, so their number covers its
-- attempts, evidence, questions and decisions.
CREATE FUNCTION ledger_surroundings(
    of_operation uuid,
    OUT operation_xmin xid, OUT task_xmin xid, OUT events bigint,
    OUT grant_version bigint, OUT destination_version bigint, OUT destination_status text,
    OUT is_paused boolean, OUT worker_is_present boolean, OUT has_neighbours boolean, OUT blocks_others boolean
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT ours.xmin, task.xmin, (SELECT count(*) FROM ledger_event WHERE operation_id = ours.id), around.*
    INTO operation_xmin, task_xmin, events, grant_version, destination_version, destination_status,
        is_paused, worker_is_present, has_neighbours, blocks_others
    FROM ledger_operation ours JOIN ledger_task task ON task.id = ours.task_id, ledger_around(
        ours.id, task.id, task.grant_id, ours.destination_id, task.worker, ours.identity, ours.resources, ours.digest
    ) around
    WHERE ours.id = of_operation;
END $$;

-- `ledger_lock_if_unchanged`, where the same statement inserts the task and the operation. Only the grant can be locked.
CREATE FUNCTION ledger_lock_for_new(
    of_task uuid, of_grant uuid, of_operation uuid, stamp text, operations integer, amounts jsonb,
    of_destination bigint, its_worker bigint, its_identity text, its_resources text[], its_digest text
) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM ledger_grant
    WHERE id = of_grant AND (operations IS NULL OR (operations_used, amounts_used) = (operations, amounts))
    FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    RETURN stamp = (
        SELECT ROW(NULL, NULL, 0, around.*)::text FROM ledger_around(
            of_operation, of_task, of_grant, of_destination, its_worker, its_identity, its_resources, its_digest
        ) around
    );
END $$;

-- As before, but a null in place of the grant means that the change does not concern it.
CREATE OR REPLACE FUNCTION ledger_lock_if_unchanged(
    of_task uuid, of_grant uuid, of_operation uuid, stamp text, operations integer, amounts jsonb
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM ledger_task WHERE id = of_task FOR NO KEY UPDATE;
    IF of_grant IS NOT NULL THEN
        PERFORM FROM ledger_grant
        WHERE id = of_grant AND (operations IS NULL OR (operations_used, amounts_used) = (operations, amounts))
        FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    PERFORM FROM ledger_operation WHERE id = of_operation AND task_id = of_task FOR NO KEY UPDATE;
    RETURN ledger_surroundings(of_operation)::text = stamp;
END $$;
