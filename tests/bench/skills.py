"""What a cache hit costs, against one bare start of Python and against running the cases. Run `make bench-skills`.

A hit is all that `capyweb solve` does for one line: parse it, digest its cases, find the verified program, and commit
the lookup to disk. Two sets of tables, with 100 skills and with 100,000, take turns with the bare start, so that all
three meet the same machine.
"""

import json
import random
import statistics
import subprocess
import sys
import time

from django.db import connection

from recovery.agent.dialogue import endpoints
from recovery.agent.skills import problems, validator
from recovery.agent.skills.models import Found
from recovery.agent.skills.solving import Solver
from tests.programs import DOUBLES, doubling, fenced

FEW, MANY, ROUNDS, CASES, LIMIT = 100, 100_000, 500, 13, 1.2


def line(number):
    return json.dumps(
        doubling(*range(CASES), problem_id=f"problem-{number}") | {"statement": "Double it. " * 90}
    ).encode()


def copy_the_first_skill(cursor, count):
    for table, changed in {"recovery_skill": {}, "recovery_candidate": {"skill_id": "-n"}}.items():
        columns = [each.name for each in connection.introspection.get_table_description(cursor, table)]
        values = [({"id": "-n", "problem_id": "'problem-' || n"} | changed).get(name, name) for name in columns]
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)} "
            f"FROM {table}, generate_series(1, {count - 1}) n"
        )


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def test_a_hit_is_quicker_than_starting_python_however_many_skills_there_are(sandbox, world, model):
    world.model(model.config())
    model.plan(fenced(DOUBLES))
    solver, chance = Solver(endpoints.named("local")), random.Random(1)
    (problem,) = problems.read_lines(line(0))
    assert solver.solve(problem).skill

    def hit(request):
        solution = solver.solve(problems.read_lines(request)[0])
        assert (solution.found, solution.skill.program) == (Found.HIT, DOUBLES)

    times, schemas = {"bare": [], FEW: [], MANY: []}, {FEW: "few, public", MANY: "public"}
    with connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = on; CREATE SCHEMA few")
        for table in "recovery_skill", "recovery_candidate":
            cursor.execute(f"CREATE TABLE few.{table} (LIKE {table} INCLUDING ALL)")
            cursor.execute(f"INSERT INTO few.{table} SELECT * FROM {table}")
        for count, schema in schemas.items():
            cursor.execute(f"SET search_path = {schema}")
            copy_the_first_skill(cursor, count)
            assert cursor.execute("SELECT count(*) FROM recovery_skill").fetchone() == (count,)
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")
        for _ in range(ROUNDS):
            times["bare"].append(timed(subprocess.check_call, [sys.executable, "-I", "-S", "-c", ""]))
            for count in chance.sample([FEW, MANY], 2):
                cursor.execute(f"SET search_path = {schemas[count]}")
                times[count].append(timed(hit, line(chance.randrange(count))))
    fresh = statistics.median(timed(validator.validate, DOUBLES, problem) for _ in range(9))

    bare, few, many = map(statistics.median, times.values())
    print(f"\nOne bare `python -I -S`: {bare:.1f} ms")
    print(f"A hit among {FEW:,} skills: {few:.1f} ms, {few / bare:.2f} times a bare start")
    print(
        f"A hit among {MANY:,} skills: {many:.1f} ms, {many / bare:.2f} times a bare start, {many / few:.2f} times that"
    )
    print(f"A fresh run of its {CASES} cases: {fresh:.0f} ms, or {fresh / CASES:.0f} ms a case")
    assert solver.model_calls == 1
    assert max(few, many) < bare
    assert many / few <= LIMIT
