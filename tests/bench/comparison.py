"""How a statement's comparison grows, up to the most rows that a file may have. Every row becomes a finding."""

import resource
import time
from datetime import date, timedelta

from recovery.books import statements
from recovery.books.models import Finding, Origin
from recovery.books.reader.reading import Choices, read
from recovery.books.reader.sheets import MAX_ROWS
from tests.recovery.books.scenes import explain, finish


def measure(world, destination, rows):
    """The processor time of each stage, in this process."""
    lines = (
        f"txn_{n},ch_{n:024},{n % 9000 - 4500}.25,usd,{date(2025, 1, 1) + timedelta(n % 365)} 10:{n % 60:02},Order {n}"
        for n in range(rows)
    )
    content = "\n".join(["id,Source,Amount,Currency,Created (UTC),Description", *lines]).encode()
    statement = statements.upload(destination=destination, origin=Origin.BANK, name="", content=content, by=world.owner)
    marks, terms = [time.process_time()], statements.Terms(choices=Choices(), days=4)
    reading = read(content, terms.choices)
    marks.append(time.process_time())
    for opened in rows, 0:
        statements.confirm(terms, reading, statement_id=statement.id, by=world.owner)
        began = time.monotonic()
        assert finish(world).counts["opened"] == opened
        marks.append(time.process_time())
        print(f"{rows:,} rows: a comparison took {time.monotonic() - began:.0f} s by the clock")
    began = time.monotonic()
    explain(world, "no_operation")
    print(f"{rows:,} rows: explaining them all took {time.monotonic() - began:.0f} s by the clock")
    assert not Finding.objects.filter(standing="open").exists()
    marks.append(time.process_time())
    return [marks[n + 1] - marks[n] for n in range(4)]


def test_ten_times_the_rows_take_about_ten_times_as_long(world, shop):
    few, many = (measure(world, world.destination(shop.config(), name=f"d{n}"), n) for n in (MAX_ROWS // 10, MAX_ROWS))
    for stage, small, large in zip(("Read", "Compare", "Compare again", "Explain all"), few, many, strict=True):
        print(f"| {stage} | {small:.1f} s | {large:.1f} s | {large / small:.1f} |")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
    assert sum(many) / sum(few) < 15
