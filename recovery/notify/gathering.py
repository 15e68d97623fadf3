"""Making messages out of the notices that are due. Each function needs the outbox's lock."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from recovery.notify import policy, quiet, wording
from recovery.notify.models import Channel, Delivery, Notice, Topic

_BURST = timedelta(seconds=5)  # the first notice waits this long for others with the same cause
_BETWEEN_MESSAGES = timedelta(minutes=1)  # so a long outage costs a message a minute at most
_MOST_AT_ONCE = 1000


def ripe(now: datetime) -> QuerySet[Notice]:
    rested = Q(channel__gathered_at=None) | Q(channel__gathered_at__lte=now - _BETWEEN_MESSAGES)
    return Notice.objects.filter(rested, delivery=None, due_at__lte=now - _BURST, channel__enabled=True)


def gather(channel: Channel, now: datetime) -> None:
    """One message for each topic."""
    if not ripe(now).filter(channel=channel).exists():
        return
    due = channel.notices.filter(delivery=None, due_at__lte=now)
    if (morning := quiet.end(channel.quiet_from, channel.quiet_until, now, channel.zone)) > now:
        due.update(due_at=morning)
        return
    for topic, notices in sift(channel, list(policy.load(due)[:_MOST_AT_ONCE]), now).items():
        delivery = Delivery(channel=channel, topic=topic, created_at=now, due_at=now)
        delivery.title = wording.of_notices(delivery, notices).title
        delivery.save()
        Notice.objects.filter(id__in=[notice.id for notice in notices]).update(delivery=delivery)
        Channel.objects.filter(id=channel.id).update(gathered_at=now)


def sift(channel: Channel, notices: Sequence[Notice], now: datetime) -> dict[Topic, list[Notice]]:
    """Returns those to tell now. Of the rest, it deletes some and puts the others back until their time."""
    verdicts = policy.judge(channel, notices, now)
    Notice.objects.filter(id__in=[notice.id for notice in notices if notice not in verdicts]).delete()
    to_tell: dict[Topic, list[Notice]] = {}
    later = []
    for notice, verdict in verdicts.items():
        if verdict.at > now:
            notice.due_at, notice.delivery = verdict.at, None
            later.append(notice)
        else:
            to_tell.setdefault(verdict.topic, []).append(notice)
    Notice.objects.bulk_update(later, ["due_at", "delivery"], batch_size=200)
    return to_tell
