"""Types of settings that several channels share."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator

from recovery.connectors.email.addresses import Address
from recovery.connectors.http.urls import UrlTemplate


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must {expected}")
        return text

    return check


def site(url: str) -> str:
    """As much of a URL as may be shown. Some services put the secret into the first part of the host's name."""
    host = UrlTemplate.parse(url).origin.host
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    labels = host.rstrip(".").split(".")
    is_under_country = re.search(r"\.(ac|co|com|edu|gov|ne|net|or|org)\.[a-z]{2}\.?$", host)  # as in acme.co.uk
    return ".".join(labels[-3 if is_under_country else -2 :])


def _address(text: str) -> str:
    if not (address := Address.parse(text).on_the_wire).isascii():
        raise ValueError("must have only ASCII characters before the @")
    return address


def _url(text: str) -> str:
    if re.search(r"[{}]", text):
        raise ValueError("must have any { or } percent-encoded")
    if re.match(r"\w+://[^/?]*@", text):
        raise ValueError("must not hold a user name or password")
    return str(UrlTemplate.parse(text))


MailAddress = Annotated[str, AfterValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
