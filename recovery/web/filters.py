from django import template

from ledger.models import State
from recovery.connectors import wording
from recovery.web import words

register = template.Library()
register.filter(wording.reveal)
register.filter(words.when)
register.filter(words.age)
register.filter(words.spend)
register.filter(words.unknown_parts)
register.filter(words.figure)
register.filter("counted", words.count)


@register.filter
def state_label(state: str) -> str:
    return str(State(state).label)
