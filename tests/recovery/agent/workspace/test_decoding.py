import pytest

from ledger.errors import Invalid
from recovery.agent.workspace.decoding import examine

GERMAN = 'Kunde;Betrag\nMüller & Söhne;"120,00 €"\nCafé Größe;£80\n'
OTHERS = {"cp1250": "Dvořák;Łódź\n", "cp1251": "Иванов;120\n", "cp1253": "Αθήνα;120\n", "shift_jis": "山田太郎;120\n"}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_one_table_reads_the_same_however_it_was_saved(encoding, line_end):
    assert examine("a.csv", GERMAN.replace("\n", line_end).encode(encoding))[0] == GERMAN


@pytest.mark.parametrize(
    ("encoding", "text"),
    [*OTHERS.items(), ("cp1252", "Peña;très\n"), ("mac-roman", "Café Müller\n"), ("cp850", "Söhne Größe\n")],
)
def test_a_code_page_that_cannot_be_told_is_asked_for_and_then_used(encoding, text):
    with pytest.raises(Invalid, match="Line 2 reads in windows-1252"):
        examine("a.csv", f"name\n{text}".encode(encoding))
    assert examine("a.csv", text.encode(encoding), encoding)[0] == text


def test_a_byte_order_mark_outweighs_the_declared_encoding():
    assert examine("a.txt", "é".encode("utf-8-sig"), "cp1251") == ("é", "utf-8")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"PK\x03\x04...", "Excel or Word"),
        ("a.csv", "é\n".encode() + "é\n".encode("cp1252"), "line 2 is cut short, or in another encoding"),
        ("a.csv", "a\nb".encode("utf-16")[:-1], "line 2 is cut short"),
        ("a.csv", b"one two three four five six seven eight nine ten\n\x00\x01", "control character on line 2"),
        ("a.JSON", b'{"a": 1,\r\n}', "not valid JSON.*line [12]"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(Invalid, match=cause):
        examine(name, content)
