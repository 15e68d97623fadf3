"""Mail addresses, read strictly: the grant and the mail server must never see two different recipients in one entry."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

import idna
from pydantic import PlainValidator

from recovery.connectors.wording import is_one_line

_NAMED = re.compile(r'(?:"(?P<quoted>[^"\\]*)" *|(?P<plain>[^"\\<>@,;:]*))<(?P<address>[^<>]*)>')
# RFC 5322's atom without % and !, which some servers read as a route to another domain.
_ATOM = r"[A-Za-z0-9#$&'*+/=?^_`{|}~\u00a1-\U0010ffff-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(\.{_ATOM})*")
_EXPECTED = 'must be one address, such as "ana@acme.example" or "Ana <ana@acme.example>"'


@dataclass(frozen=True)
class Address:
    name: str
    local_part: str
    domain: str
    """In lower case, and in the script that it was written in."""
    ascii_domain: str

    @classmethod
    def parse(cls, entry: object) -> Self:
        if not isinstance(entry, str) or len(entry) > 500 or not is_one_line(entry):
            raise ValueError(_EXPECTED)
        name, address = "", entry.strip(" ")
        if named := _NAMED.fullmatch(address):
            name, address = (named["quoted"] or named["plain"] or "").strip(), named["address"]
        local_part, _, domain = address.partition("@")
        # Mail programs decode what looks like an encoded word even here, and would show another address.
        if not _LOCAL_PART.fullmatch(local_part) or not local_part.isprintable() or "=?" in local_part:
            raise ValueError(_EXPECTED)
        try:
            domain = idna.uts46_remap(domain, std3_rules=True)
            ascii_domain = idna.encode(domain).decode()
        except UnicodeError:
            raise ValueError(_EXPECTED) from None
        if ascii_domain.endswith("."):
            raise ValueError(_EXPECTED)
        if len(local_part.encode()) > 64 or len(f"{local_part}@{ascii_domain}".encode()) > 254:
            raise ValueError("is longer than a mail address may be")
        return cls(name, local_part, domain, ascii_domain)

    @property
    def bare(self) -> str:
        """For people and grants."""
        return f"{self.local_part}@{self.domain}"

    @property
    def on_the_wire(self) -> str:
        """ASCII unless the local part is not, which takes a server with SMTPUTF8."""
        return f"{self.local_part}@{self.ascii_domain}"

    def __str__(self) -> str:
        return f"{self.name} <{self.bare}>" if self.name else self.bare


def split(entry: object) -> list[object]:
    """The addresses of "ana@acme.example, bo@acme.example". An entry that is anything else is left whole."""
    with suppress(ValueError):
        if isinstance(entry, str) and len(parts := [each.strip() for each in re.split(r"[,;]", entry)]) > 1:
            return [part for part in parts if part and Address.parse(part)]
    return [entry]


Mailbox = Annotated[Address, PlainValidator(Address.parse)]
