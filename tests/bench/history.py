"""A long history for a ledger: forty tasks that the product really ran, copied with SQL as often as it takes.

A copy has every row of the originals, in every table, under ids, times, numbers and customers of its own.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, connections
from django.db.models import AutoField, DateTimeField, UUIDField

from ledger.models import Cost, Grant, Head, Operation, Seal, Task, Unsealed
from recovery.reports.listing import following
from recovery.reports.listing.models import Listing
from recovery.reports.outcomes import totals
from tests.reporting import report_task, reporter
from tests.servers.model import done
from tests.servers.shop import lost_answer, order, payment, refusal, terms

OPERATIONS = 100  # of the originals
BETWEEN_COPIES = timedelta(days=365) / 10_000  # a million operations a year
CUSTOMERS = 5000
REGULAR = "ingrid.holm@acme.example"  # gets one task in forty

# What a copy puts its own in place of. The newest copies read the same in a history of any length.
_NUMBER, _CUSTOMER = "#NUMBER#", "the.customer"
_SERIAL = "(2000000 - {age} * 40 - seed.place)"
_FIRST = "ana bob carla dev elif farid greta hugo ines jonas kemi liam mei noor oscar priya quinn rosa sam tariq"
_LAST = "adams berg costa diaz evans fischer garcia haddad ito jensen khan lopez meyer novak okafor patel rossi silva"
_WORDED = {Task: ("key", "goal", "reason"), Operation: ("key", "summary", "arguments_json", "resources")}


def set_up(world, shop, model):
    """What all copies share. Returns the standing grant."""
    world.destination(shop.config(lookup=True, money=True), name="billing")
    world.destination(shop.config(lookup=True, timeout_seconds=600), name="crm")
    world.destination(shop.config(), name="mail")
    world.destination(shop.config(lookup=True), name="shop")
    world.model(model.config())
    world.price("destination", "billing", per_call="0.01")
    return world.standing_grant(destination="mail")


def run_originals(world, shop, model, standing):
    places = itertools.count()

    def submit(name, goal, steps, destination, *, to=f"{_CUSTOMER}@acme.example", **fields):
        key = f"{name}-{_NUMBER}-{next(places)}"
        arguments = payment(to=to) if destination == "billing" else order(to=to, text="As we agreed. " * 10)
        keys = [f"{key}/{n}" for n in range(steps)]
        return world.submit(*[arguments] * steps, key=key, keys=keys, goal=goal, destination=destination, **fields)

    def run(*given, **fields):
        task = submit(*given, **fields)
        world.work()
        return task

    invoice = f"Send invoice {_NUMBER} to {_CUSTOMER} for last month's work"
    reminder = f"Remind {_CUSTOMER} that order {_NUMBER} is ready to collect"
    paying = terms("billing", max_amount={"USD": "1000"})
    for _ in range(11):
        run("invoice", invoice, 1, "billing", grant=paying)
    run("invoice", f"Send invoice {_NUMBER} for the retainer", 1, "billing", grant=paying, to=REGULAR)
    for steps in [1, 2] * 4:
        run("reminder", reminder, steps, "mail", standing_grant=standing)
    for steps in [3] * 8 + [5, 10] * 3:
        run("contacts", f"Bring the records of account {_NUMBER} up to date after the call", steps, "crm")

    world.kill_in_mid_send(submit("invoice", invoice, 1, "billing", grant=paying), after_effect=True)
    shop.plan(lost_answer())
    world.decide(run("reminder", reminder, 2, "mail"), "deny")  # and so it stays unknown
    shop.plan(refusal(422))
    run("contacts", f"Close account {_NUMBER}", 2, "crm")
    world.decide(run("offer", f"Offer {_CUSTOMER} a discount", 1, "mail", grant=terms("mail", ask_first=True)), "deny")
    for policy in reporter, lambda request: done():
        model.policy = policy
        world.start(report_task(key=f"report-{_NUMBER}-{next(places)}", goal=f"Write report {_NUMBER} and send it"))
    assert (Task.objects.count(), Operation.objects.count()) == (40, OPERATIONS)
    assert set(Task.objects.values_list("status", flat=True)) == {"completed", "failed", "stopped"}


def rows_now():
    """By model, for those that a task adds rows to."""
    found, models = [Grant], list(apps.get_models(include_auto_created=True))
    for parent in found:
        found += [each for each in models if each not in found and parent in _targets(each)]
    return {each: list(each.objects.values_list("pk", flat=True)) for each in found if each not in (Seal, Unsealed)}


def multiply(shared, *, copies):
    """Replaces the originals, which are all rows but the `shared` ones from `rows_now`, and leaves them sealed."""
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica; CREATE SCHEMA originals; DELETE FROM ledger_unsealed")
        spans = {model: _set_aside(cursor, model, shared[model]) for model in shared}
        cursor.execute("RESET session_replication_role")
        cursor.execute("""
            SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
            WHERE indrelid::regclass::text ~ '^(ledger|recovery)_'
              AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)
        """)
        indexes = dict(cursor.fetchall())
        cursor.execute(f"DROP INDEX {', '.join(indexes)}")  # they are far quicker built afterwards
        _two_at_a_time(_copying(model, shared, spans, copies) for model in shared)
        _two_at_a_time([_SEALING, *sorted(indexes.values(), key=lambda each: "ledger_seal" in each)])
        cursor.execute("DROP SCHEMA originals CASCADE")
        cursor.execute("; ".join(connection.ops.sequence_reset_sql(no_style(), list(shared))))
    last = Seal.objects.latest("position")
    Head.objects.create(position=last.position, hash=last.hash, filed_at=last.filed_at, signed_at=last.filed_at)
    _two_at_a_time(f"VACUUM ANALYZE {model._meta.db_table}" for model in [*shared, Seal])
    assert Operation.objects.count() == copies * OPERATIONS


def list_all():
    """As an upgrade does, but with the index of words built afterwards."""
    (*_, words) = Listing._meta.indexes
    with connection.schema_editor(atomic=False) as editor:
        editor.remove_index(Listing, words)
        following.catch_up()
        editor.execute("SET maintenance_work_mem = '512MB'")
        editor.add_index(Listing, words)
        editor.execute("VACUUM ANALYZE recovery_listing")


def add_up_all():
    """As an upgrade does."""
    totals.catch_up()
    with connection.cursor() as cursor:
        cursor.execute(
            "VACUUM ANALYZE recovery_countedtask, recovery_countedbreak, recovery_dailycount, recovery_dailyspend"
        )


# The real sealer would take longer than all the rest. Nothing that is timed reads a hash.
_SEALING = """
    INSERT INTO ledger_seal (position, event_id, hash, filed_at)
    SELECT row_number() OVER so_far, id, sha256(int8send(id)), max(at) OVER so_far FROM ledger_event
    WINDOW so_far AS (ORDER BY id ROWS UNBOUNDED PRECEDING)
"""


def _targets(model):
    return [field.related_model for field in model._meta.concrete_fields]


def _set_aside(cursor, model, shared):
    """Returns how far apart the ids of two copies must lie, if they are numbers."""
    table, key = model._meta.db_table, model._meta.pk.column
    own = f"{table} WHERE {key} <> ALL(%s)"
    place = "substring(key FROM '#-(\\d+)')::int" if model in _WORDED else "0"
    in_order = "created_at" if model in _WORDED else key
    cursor.execute(
        f"CREATE TABLE originals.{table} AS SELECT *, coalesce({place}, 0) AS place FROM {own} ORDER BY {in_order}",
        [shared],
    )
    span = max(model.objects.values_list("pk", flat=True), default=0)
    cursor.execute(f"DELETE FROM {own}", [shared])
    return span


def _copying(model, shared, spans, copies):
    age = f"({copies - 1} - n)"

    def value(field):
        column, target = f'seed."{field.column}"', field.related_model or model
        key = field
        while key.is_relation:
            key = key.target_field
        if key.primary_key and target in shared:
            is_uuid = isinstance(key, UUIDField)
            assert is_uuid or isinstance(key, AutoField), key
            own = f"md5({column}::text || {age})::uuid" if is_uuid else f"{column} + n * {spans[key.model]}"
            common = ",".join(map(str, shared[target]))
            return f"CASE WHEN {column} = ANY('{{{common}}}') THEN {column} ELSE {own} END"
        if isinstance(field, DateTimeField):
            return f"{column} - ({age} + 1) * interval '{BETWEEN_COPIES.total_seconds()} seconds'"
        if field.name in _WORDED.get(model, ()):
            serial = _SERIAL.format(age=age)
            text = f"replace(replace({column}::text, '{_NUMBER}', {serial}::text), '{_CUSTOMER}', {_customer(serial)})"
            text += f" || CASE WHEN {column} LIKE '%{_NUMBER}%' THEN '' ELSE {age}::text END" * (field.name == "key")
            return f"({text})::{field.db_type(connection)}"
        if (model, field.name) == (Cost, "reference"):
            return f"coalesce(nullif({column}, '') || '/' || n, '')"
        return column

    fields, table = model._meta.concrete_fields, model._meta.db_table
    return f"""
        INSERT INTO {table} ({", ".join(f'"{field.column}"' for field in fields)})
        SELECT {", ".join(map(value, fields))}
        FROM generate_series(0::bigint, {copies - 1}) n,
            LATERAL (SELECT * FROM originals.{table} WHERE n >= 0 OFFSET 0) seed
    """


def _customer(serial):
    number = f"mod({serial} * 7919, {CUSTOMERS})"
    first, last = (f"('{{{','.join(names.split())}}}'::text[])" for names in (_FIRST, _LAST))
    return f"{first}[1 + mod({number}, 20)] || '.' || {last}[1 + mod({number} / 20, 18)] || {number} / 360"


def _two_at_a_time(statements):
    settings = connection.settings_dict

    def run(statement):
        connections["default"] = type(connections["default"])(settings)
        with connection.cursor() as cursor:
            cursor.execute("SET session_replication_role = replica")  # past the triggers and the checks of keys
            cursor.execute("SET maintenance_work_mem = '512MB'; SET max_parallel_maintenance_workers = 0")
            cursor.execute(statement)
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, statements))
