"""Prices and recovery receipts."""

from datetime import datetime
from uuid import UUID

from ninja import Router, Status
from pydantic import BaseModel

from ledger import prices
from ledger.models import Price, Subject
from recovery.agent import reading
from recovery.api.access import OWNER, OWNER_OR_ACCOUNTANT, Request
from recovery.reports.outcomes import pricing, receipts, sharing
from recovery.reports.outcomes.receipt_shapes import Receipt

router = Router()


class PriceOut(BaseModel):
    subject: Subject
    name: str | None
    currency: str | None
    rates: dict[str, str | int]
    at: datetime


class PriceList(BaseModel):
    prices: list[PriceOut]


@router.post("/prices", auth=OWNER, response={201: PriceOut})
def set_price(request: Request, body: prices.NewPrice) -> Status[PriceOut]:
    """Sets a price from now on. No cost that is already recorded changes."""
    return Status(201, _price(pricing.put(body, by=request.auth)))


@router.get("/prices", auth=OWNER_OR_ACCOUNTANT, response=PriceList)
def list_prices(request: Request) -> PriceList:
    """The prices in force."""
    return PriceList(prices=[_price(each) for each in prices.current()])


@router.get("/tasks/{task_id}/receipt", response=Receipt)
def read_receipt(request: Request, task_id: UUID) -> Receipt:
    """A task's recovery receipt: its faults and repairs, whether the constraints were kept, and its cost."""
    with reading.snapshot():
        return receipts.build(reading.tasks_for(request.auth).get(id=task_id), request.auth)


@router.get("/tasks/{task_id}/receipt/shared", response=sharing.SharedReceipt)
def read_shared_receipt(request: Request, task_id: UUID) -> sharing.SharedReceipt:
    """The recovery receipt without any goal, name, address, date, text or customer's amount."""
    return sharing.shared(read_receipt(request, task_id))


def _price(row: Price) -> PriceOut:
    subject, name, currency = Subject(row.subject), row.name or None, row.currency or None
    return PriceOut(subject=subject, name=name, currency=currency, rates=row.rates, at=row.at)
