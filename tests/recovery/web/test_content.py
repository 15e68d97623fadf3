"""All that is sent can be read before it is allowed."""

import base64
import html
import re

import pytest

from ledger import accounts
from recovery.connectors.wording import reveal
from tests.pages import words
from tests.reporting import ANA
from tests.servers.shop import order, terms
from tests.servers.smtp import SmtpServer
from tests.world import operation, question

PNG = b"\x89PNG\xff\0" * 50


@pytest.fixture
def asked(world, shop):
    world.destination(shop.config())
    return lambda **arguments: world.run(order(**arguments), grant=terms(ask_first=True))


def question_page(owner, task):
    return owner.get(f"/questions/{question(task).id}")


def encoded(content):
    return base64.b64encode(content).decode()


def downloads(owner, page):
    found = [owner.get(url) for url in re.findall(r'href="([^"]*\?download=\d+)"', page.text)]
    assert {each["Content-Type"] for each in found} == {"application/octet-stream"}
    return [each.content for each in found]


def test_every_field_is_on_the_question_page_whole(owner, asked):
    lines = {f"line_{n}": n for n in range(300)}
    nested = {"payees": [{"pay_to": "ZZ00-9999", "tags": []}], "k" * 700 + "tail": "long name"}
    shown = words(question_page(owner, asked(contract="Terms. " * 30_000 + "The end.", **lines, **nested)))
    for text in "The end.", "line_299 299", "payees / 1 / pay_to ZZ00-9999", "tags []", "ktail", "long name":
        assert text in shown
    assert "more than fits" not in shown


def test_megabytes_leave_the_page_small_and_every_character_on_a_linked_page(owner, asked):
    contract = "".join(f"Clause {n}. " for n in range(120_000))
    task = asked(contract=contract, pay_to="ZZ00-9999", rows=list(range(2500)))
    page, url = question_page(owner, task), f"/operations/{operation(task).id}/content"
    assert (len(page.content) < 400_000, "ZZ00-9999" in page.text, f'href="{url}"' in page.text) == (True, True, True)
    count = int(re.search(r"on (\d+) pages", owner.get(url).text)[1])
    pages = "".join(owner.get(url, {"page": n + 1}).text for n in range(count))
    values = html.unescape("".join(re.findall(r'<bdi class="sent">(.*?)</bdi>', pages)))
    assert values == f"{ANA}{contract}ZZ00-9999{''.join(map(str, range(2500)))}"
    assert owner.get(url, {"download": "json"}).text == operation(task).arguments_json


def test_an_attachment_is_shown_if_it_is_text_and_only_an_owner_can_download_it(world, owner):
    files = {"terms.html": b"<b>Pay ZZ00</b>", "logo.png": PNG}
    attachments = [{"filename": name, "base64": encoded(content)} for name, content in files.items()]
    mail = {"to": [ANA], "subject": "November", "body": "Attached.", "attachments": attachments}
    with SmtpServer() as smtp:
        world.destination(smtp.config(), name="mail", kind="email")
        task = world.run(mail, destination="mail", grant=terms("mail", ask_first=True))
    page, accountant = question_page(owner, task), world.browser("accountant")
    assert ("&lt;b&gt;Pay ZZ00" in page.text, downloads(owner, page)) == (True, list(files.values()))
    url = f"/operations/{operation(task).id}/content"
    assert "ZZ00" not in question_page(accountant, task).text
    assert [each.get(url, {"download": n}).status_code for each, n in [(accountant, 3), (owner, 0)]] == [403, 404]


def test_a_file_for_a_folder_is_readable_when_it_is_given_in_base64(world, owner, tmp_path):
    world.destination({"folder": str(tmp_path)}, name="folder", kind="files")
    grant = terms() | {"allow": [{"destination": "folder", "action": "write", "resources": ["*"], "ask_first": True}]}
    arguments = {"path": "a.csv", "base64": encoded(b"pay,ZZ00"), "overwrite": True}
    step = {"key": "a", "destination": "folder", "action": "write", "arguments": arguments}
    page = question_page(owner, world.run(grant=grant, steps=[step]))
    assert ("pay,ZZ00" in page.text, "replaced" in page.text, downloads(owner, page)) == (True, True, [b"pay,ZZ00"])


def test_base64_in_a_free_form_field_is_decoded(owner, asked):
    text = b"Pay account ZZ00-9999"
    page = question_page(owner, asked(note=encoded(text), logo=f"data:image/png;base64,{encoded(PNG)}", id="a1" * 16))
    assert (text.decode() in page.text, downloads(owner, page)) == (True, [text, PNG])


def test_characters_that_hide_or_reorder_text_are_spelled_out_wherever_they_are(owner, asked):
    task = asked(**{"to": "a\u202ena@acme.example", "pay\u200bto": "ZZ\u202e9900", "note": "Hi\U000e0041" * 400})
    for page in question_page(owner, task), owner.get(f"/operations/{operation(task).id}/content"):
        assert "pay⟨U+200B⟩to ZZ⟨U+202E⟩9900" in words(page)
        assert not re.search("[\u202e\u200b\U000e0041]", page.text)


@pytest.mark.parametrize("text", ["می\u200cخواهم", "👩\u200d💻 ❤\ufe0f ❤\ufe0f\u200d🔥", "One\r\n\ttwo\n", "שלום"])
def test_ordinary_writing_is_left_as_it_is(text):
    assert reveal(text) == text


def test_a_page_that_authorizes_in_bulk_has_the_content_of_each(world, shop, owner):
    world.destination(shop.config())
    steps = order(pay_to="ZZ01"), order(pay_to="ZZ02"), order(text="x" * 1_000_000)
    task = world.run(*steps, independent=True, grant=terms(max_operations=0))
    url = f"/questions/{question(task).id}/group"
    page = owner.get(url).text
    assert ("ZZ01" in page, "ZZ02" in page, f"/operations/{operation(task, 2).id}/content" in page) == (True,) * 3
    assert (len(page) < 100_000, "ZZ01" in world.browser("accountant").get(url).text) == (True, False)


def test_a_page_that_issues_a_grant_leads_to_the_content_of_every_step(world, shop, owner):
    world.destination(shop.config())
    task = world.run(*(order(pay_to=f"ZZ{n:02}") for n in range(52)), by=accounts.ensure("bot", "agent"))
    page = question_page(owner, task).text
    assert ("Issue this grant" in page, "ZZ49" in page, "See every action" in page) == (True, True, True)
    assert f"/operations/{operation(task, 51).id}/content" in owner.get(f"/tasks/{task.id}?page=2").text
    assert "ZZ01" not in question_page(world.browser("accountant"), task).text
