import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.servers.instance import Instance

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_serves_a_page_and_its_stylesheet_from_outside_the_checkout(tmp_path: Path) -> None:
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel], check=True)
    with (site / "capyweb/static/capyweb.css").open("a") as installed:
        installed.write("/* from the wheel */")

    from_wheel = Instance(tmp_path, program=[str(site / "bin/capyweb")], environment={"PYTHONPATH": str(site)})
    with from_wheel, httpx.Client(base_url=from_wheel.url, trust_env=False) as browser:
        page, stylesheet = browser.get("/sign-in"), browser.get("/static/capyweb.css")

    assert page.status_code == 200
    assert "/static/capyweb.css" in page.text
    assert stylesheet.headers["content-type"].startswith("text/css")
    assert stylesheet.text.endswith("/* from the wheel */")
