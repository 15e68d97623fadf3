import re


def words(response):
    """A page as a person reads it: without its tags, and on one line."""
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())
