"""A page's buttons as a person reads them, and pressing one as a browser would."""

import html
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Button:
    text: str
    url: str
    fields: dict

    def press(self, browser, **typed):
        return browser.post(self.url, self.fields | typed, follow=True)


def buttons(page):
    """Those that have an address of their own."""
    found = []
    for tag, content in re.findall(r"<button([^>]*formaction[^>]*)>(.*?)</button>", page, re.DOTALL):
        given = {name: html.unescape(value) for name, value in re.findall(r'([\w-]+)="([^"]*)"', tag)}
        text = html.unescape(" ".join(re.sub(r"<[^>]*>", " ", content).split()))
        found.append(Button(text, given["formaction"], {given["name"]: given["value"]} if "name" in given else {}))
    return found


def button(page, label):
    (found,) = [each for each in buttons(page) if each.text.startswith(label)]
    return found


def asking_first(response):
    """The button of the page that says what a control would let go, with all that this page says as its text."""
    listed = re.search(r'<div class="forecast">(.*?)name="forecast" value="(\w+)"', response.text, re.DOTALL)
    text = html.unescape(" ".join(re.sub(r"<[^>]*>?", " ", listed[1]).split()))
    return Button(text, response.request["PATH_INFO"], {"forecast": listed[2]})


def group_buttons(browser, questions):
    """As they are once these are ticked. Each posts the ticks."""
    url, ticks = f"/questions/{questions[0].id}/group", {"question": [each.id for each in questions]}
    ticks["offered"] = re.findall(r'name="offered" value="(\w+)"', browser.get(url).text)
    answer = browser.post(f"{url}/answer", ticks, headers={"HX-Request": "true"})
    return [Button(each.text, each.url, each.fields | ticks) for each in buttons(answer.text)]


def notices(response):
    found = re.findall(r'<p class="notice[^>]*role="(?:status|alert)">(.*?)</p>', response.text, re.DOTALL)
    return [html.unescape(re.sub(r"<[^>]*>", "", each)).strip() for each in found]
