"""What a model is told about repeats, in our own loop and over MCP alike."""

from ledger.models import Operation, Outcome, State

REPEAT_OF = "capyweb_repeat_of"
"""The argument with which a model asks for a second one. It is not sent to the destination."""


def about_repeat_of(what_names_it: str) -> str:
    return (
        "Leave this out, unless you were told that the action is already done and you want it done a second time as "
        f"well. Then give {what_names_it}, and the owner is asked."
    )


def repeat_note(operation: Operation, *, named: object, has_other_content: bool, is_overwritten: bool) -> str:
    """For a call that got an earlier operation in place of one of its own. `named` is what the model calls that."""
    yours = " That call had other content. Yours was NOT sent." if has_other_content else ""
    if is_overwritten:
        return (
            "NOT done again: this is the result of an earlier call. Something else has been written there since, so "
            f"what that call wrote may no longer be in place. To have yours sent, call again with {REPEAT_OF} set to "
            f"{named}."
        )
    if operation.denied and operation.calls.filter(is_origin=True, follows__outcome=Outcome.APPLIED).exists():
        return f"Already done, not done again: the first one stands. What the owner denied was a second one.{yours}"
    if operation.outcome == Outcome.APPLIED and (operation.state == State.CONFIRMED or not operation.denied):
        return (
            f"Already done, not done again: this is the result of an earlier call.{yours} If it must happen a second "
            f"time as well, call again with {REPEAT_OF} set to {named}."
        )
    return f"This action had already been called for, and was not made again.{yours}"
