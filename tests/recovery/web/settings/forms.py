"""Fills a page's form in as a browser does."""

import re
from html.parser import HTMLParser

from ledger import destinations as stored


def settings_of(name):
    return stored.decrypt_config(stored.current_version(stored.named(name)).encrypted_config)


def as_shown(html):
    """Like `as_posted`, but without the key that lets a form be posted only once."""
    return {name: value for name, value in as_posted(html).items() if name != "key"}


def as_posted(html):
    """What a browser would post if nothing were changed."""
    reader = _Reader()
    reader.feed(html)
    return {name: re.sub(r"\r\n|\r|\n", "\r\n", value) for name, value in reader.values.items()}


def error_at(page, field):
    found = re.search(rf'id="id_{field}_error".*?<bdi>(.*?)</bdi>', page.text, re.DOTALL)
    return found[1] if found else ""


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._inside = {}, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "input" and given.get("type") == "checkbox":
            self.values |= {given["name"]: given.get("value", "on")} if "checked" in given else {}
        elif tag == "input" and "name" in given:
            self.values[given["name"]] = given.get("value", "")
        elif tag in ("textarea", "select"):
            self._inside = tag, given["name"]
        elif tag == "option" and ("selected" in given or self._inside[1] not in self.values):
            self.values[self._inside[1]] = given["value"]

    def handle_data(self, data):
        if self._inside and self._inside[0] == "textarea":
            self.values[self._inside[1]] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._inside = None
