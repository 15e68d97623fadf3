from django.db import models
from django.db.models.functions import Now

from ledger.models import Account, Task


class Skill(models.Model):
    """A program that passed every case of its problem. It changes only by being retired."""

    problem_id = models.TextField()
    statement = models.TextField()
    cases = models.TextField()  # as JSON: those that it was written for
    program = models.TextField()
    model = models.TextField()  # that wrote it
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="+")  # null for `capyweb solve`
    # An agent words its own statements, and so can have any program written. Nobody else runs what comes of that.
    private_to = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+")
    tries = models.PositiveSmallIntegerField()  # its difficulty
    created_at = models.DateTimeField(db_default=Now())

    retired_at = models.DateTimeField(null=True)
    retired_by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = [models.Index(name="skill_of_problem", fields=["problem_id"])]


class Verdict(models.TextChoices):
    TEST_VERIFIED = "test_verified", "Test verified"
    WRONG = "wrong", "Wrong answer"
    NOT_JSON = "not_json", "Output that is not JSON"
    CRASHED = "crashed", "Crashed"
    TIME = "time", "Out of time"
    MEMORY = "memory", "Out of memory"
    OUTPUT = "output", "Too much output"
    FILES = "files", "Files that cannot be kept"
    NO_PROGRAM = "no_program", "No whole program"
    RETIRED = "retired", "A retired program"


class Tool(models.TextChoices):
    """What ran a program."""

    SOLVE = "solve", "capyweb solve"
    TASK_CASES = "task_cases", "A task, on its cases"
    TASK_INPUT = "task_input", "A task, on its real input"


class Candidate(models.Model):
    """A program, and how it fared on one set of cases with one interpreter. Once judged it never changes.

    A model's is stored before it is run, so that a kill does not cost the call again. A skill has one for each set of
    cases and interpreter that it was tried with, and one for each real input that it failed on.
    """

    problem_id = models.TextField()
    cases_sha256 = models.TextField()  # blank for a real input
    program = models.TextField(blank=True)
    model = models.TextField()
    number = models.PositiveSmallIntegerField(null=True)  # which try it was; null for a stored program
    prompt_version = models.PositiveSmallIntegerField(null=True)
    tool = models.TextField(choices=Tool)
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="candidates")
    at = models.DateTimeField()

    verdict = models.TextField(choices=Verdict, blank=True)
    interpreter_sha256 = models.TextField(blank=True)
    skill = models.ForeignKey(Skill, models.PROTECT, null=True, related_name="candidates")
    cases = models.PositiveIntegerField(default=0)
    passed = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0)
    pattern = models.TextField(blank=True)  # accountants see it, so it quotes no value
    trace = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(name="candidate_key", fields=["problem_id", "cases_sha256", "interpreter_sha256"]),
            models.Index(name="candidate_at", fields=["at"]),
        ]


class Found(models.TextChoices):
    HIT = "hit", "Found in the cache"
    VERIFIED_AGAIN = "verified_again", "Found in the cache, and verified again"
    MISS = "miss", "Not in the cache"


class CacheLookup(models.Model):
    """One request for a problem's skill."""

    found = models.TextField(choices=Found)
    skill = models.ForeignKey(Skill, models.PROTECT, null=True, related_name="lookups")
    at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [models.Index(name="cache_lookup_at", fields=["at"])]


class TaskProblem(models.Model):
    """A problem that a task has declared, and its latest run. It is written under the task's lock."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="problems")
    problem_id = models.TextField()
    declared = models.TextField()  # as JSON
    input = models.TextField()  # the name of a source, or else of an artifact
    output = models.TextField()  # the name of an artifact

    found = models.TextField(choices=Found, blank=True)
    skill = models.ForeignKey(Skill, models.PROTECT, null=True, related_name="runs")
    ran_on = models.TextField(blank=True)  # the fingerprint of the input
    ran_at = models.DateTimeField(null=True)
    fault = models.TextField(blank=True)  # why that run gave no answer

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(name="problem_output_once", fields=["task", "output"])]

    @property
    def writer(self) -> str:
        """Who its artifacts are written by."""
        return f"the skill for {self.output}"
