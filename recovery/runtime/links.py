"""Where a link that leaves Capyweb leads."""

from django.conf import settings


def base_url() -> str:
    """Never built from a request's Host, which its sender chooses."""
    return settings.PUBLIC_URL or settings.DEFAULT_URL
