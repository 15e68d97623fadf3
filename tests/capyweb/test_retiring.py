import subprocess
import sys

from billiard.pool import EX_RECYCLE

PROGRAM = """
import threading, time
from capyweb import retiring
retiring.SECONDS_IDLE, retiring.SECONDS_OF_SPREAD = 0.05, 0
retirement = retiring.Retirement()
time.sleep(0.1)
print("before any job", flush=True)
clock, time.monotonic = [0], lambda: clock[0]
retirement.job_begins()
retirement.job_ends()
retirement.job_begins()
clock[0] = 1
time.sleep(0.2)
print("through a long job", flush=True)
retirement.job_ends()
clock[0] = 2
threading.Event().wait(60)
"""


def test_a_process_ends_only_once_it_has_been_idle_after_a_job():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (EX_RECYCLE, ["before any job", "through a long job"])
