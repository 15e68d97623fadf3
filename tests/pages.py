import re
from html.parser import HTMLParser


def words(response):
    """A page as a person reads it: without its tags, and on one line."""
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


def filled_in(page):
    """What a browser would post of a page's inputs and selects."""
    values, selects = {}, []

    def note(tag, attributes):
        given = dict(attributes)
        is_unticked = given.get("type") in ("radio", "checkbox") and "checked" not in given
        if tag == "input" and "name" in given and not is_unticked:
            values[given["name"]] = given.get("value", "on" if "checked" in given else "")
        elif tag == "select":
            selects.append(given["name"])
        elif tag == "option" and ("selected" in given or selects[-1] not in values):
            values[selects[-1]] = given["value"]

    parser = HTMLParser()
    parser.handle_starttag = note
    parser.feed(page)
    return values


def confirm_tools(browser, tool_list, changes=None):
    """Posts the page of a server's tools as it is filled in, but for the changes."""
    path = f"/settings/tools/{tool_list.id}"
    return browser.post(path, filled_in(browser.get(path).text) | (changes or {}))
