"""Pairs spans of time with moments inside them, one to one, so that as many as possible have a partner."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Span:
    start: datetime
    end: datetime
    rank: int
    """A span is never left without a partner for the sake of one with a higher rank."""


def pair(spans: Sequence[Span], moments: Sequence[datetime]) -> dict[int, int]:
    """From the positions of spans to those of their moments."""
    pairs: dict[int, int] = {}
    for rank in sorted({span.rank for span in spans}):
        before, pairs = pairs, _most([at for at, span in enumerate(spans) if span.rank <= rank], spans, moments)
        # Each span that has lost its partner takes the old one back, and so on down the chain. The same moments stay
        # paired, and the span left over at the end is one that had none before (Mendelsohn and Dulmage).
        owners = {moment: span for span, moment in pairs.items()}
        for span in sorted(before.keys() - pairs.keys()):
            while span in before:
                pairs[span] = moment = before[span]
                span, owners[moment] = owners[moment], span
                del pairs[span]
    return pairs


def _most(wanted: list[int], spans: Sequence[Span], moments: Sequence[datetime]) -> dict[int, int]:
    """Giving each moment, in order, to the span that ends first makes the most pairs."""
    ahead = sorted(wanted, key=lambda at: spans[at].start, reverse=True)
    begun: list[tuple[datetime, int]] = []
    pairs = {}
    for position, moment in sorted(enumerate(moments), key=lambda each: each[1]):
        while ahead and spans[ahead[-1]].start <= moment:
            at = ahead.pop()
            heapq.heappush(begun, (spans[at].end, at))
        while begun and begun[0][0] < moment:
            heapq.heappop(begun)
        if begun:
            pairs[heapq.heappop(begun)[1]] = position
    return pairs
