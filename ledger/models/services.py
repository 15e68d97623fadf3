from typing import ClassVar, Self

from django.db import models


class Availability(models.TextChoices):
    ON = "on", "On"
    OFF = "off", "Switched off"  # it takes new work, which waits
    ARCHIVED = "archived", "Archived"  # it is off, and takes no new work


class Service(models.Model):
    """A destination or a model: something outside that an owner has set up. Only `ledger.services` changes these."""

    noun: ClassVar[str]
    """What the API and events call it."""

    name = models.TextField(unique=True)  # never changes, since grants, tools and operations' ids hold it
    display_name = models.TextField(blank=True, default="", db_default="")
    status = models.TextField(choices=Availability, default=Availability.ON, db_default=Availability.ON)

    # The latest test of its present settings.
    tested_at = models.DateTimeField(null=True)
    test_failed = models.BooleanField(default=False, db_default=False)
    test_summary = models.TextField(blank=True, default="", db_default="")

    class Meta:
        abstract = True

    @property
    def label(self) -> str:
        """What people read."""
        return self.display_name or self.name

    @property
    def is_on(self) -> bool:
        return self.status == Availability.ON

    @property
    def is_archived(self) -> bool:
        return self.status == Availability.ARCHIVED

    @classmethod
    def in_use(cls) -> models.QuerySet[Self]:
        """Those that may be chosen for new work."""
        return cls._default_manager.exclude(status=Availability.ARCHIVED).order_by("name")

    @classmethod
    def labels(cls) -> dict[str, str]:
        """By name, for all of them."""
        return {each.name: each.label for each in cls._default_manager.only("name", "display_name")}
