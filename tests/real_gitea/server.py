"""A real Gitea on loopback, with a folder of its own, that calls nobody."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from capyweb.drill.instance import plain_client
from capyweb.up.children import die_with_parent
from tests.servers.instance import free_port, wait_for

HOW_TO_GET_IT = (
    "This trial needs Gitea. Put `gitea` on PATH, or name it: make real-gitea GITEA=/path/to/gitea. "
    "One way to get it is `micromamba create --name gitea --channel conda-forge gitea`."
)
OWNER = "olga"
# The search index is left as Gitea ships it, since its lag is a part of the trial.
SETTINGS = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[log]
LEVEL = Warn
"""


def find():
    found = shutil.which(os.environ.get("GITEA") or "gitea")
    return found and Path(found).absolute()


class Gitea:
    def __init__(self, program):
        self.program, self.port = program, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capyweb-gitea-")))
            how = self._prepare(folder)
            self._run(how, "migrate")
            account = ["--username", OWNER, "--email", f"{OWNER}@firm.example", "--password", secrets.token_hex(16)]
            self._run(how, "admin", "user", "create", *account, "--must-change-password=false")
            self.token = self._run(how, "admin", "user", "generate-access-token", "-u", OWNER, "--raw").split()[-1]
            log = stack.enter_context((folder / "web.log").open("wb"))
            web = subprocess.Popen([self.program, "web"], stdout=log, stderr=log, preexec_fn=die_with_parent, **how)
            stack.callback(web.wait)
            stack.callback(web.kill)
            self.version = wait_for(self._version, explain=(folder / "web.log").read_text)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._exit.close()

    def _prepare(self, folder):
        """Returns the options with which to start it. Gitea refuses to run as root, so root runs it as `nobody`."""
        is_root = os.geteuid() == 0
        user = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.geteuid())
        (settings := folder / "custom/conf/app.ini").parent.mkdir(parents=True)
        settings.write_text(SETTINGS.format(user=user.pw_name, folder=folder, port=self.port))
        path = f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"  # its own git may be beside it
        environment = {"PATH": path, "HOME": str(folder), "USER": user.pw_name, "GITEA_WORK_DIR": str(folder)}
        how = {"cwd": folder, "env": environment}
        if not is_root:
            return how
        for each in folder, *folder.rglob("*"):
            os.chown(each, user.pw_uid, user.pw_gid)
        return how | {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def _run(self, how, *words):
        done = subprocess.run([self.program, *words], capture_output=True, text=True, timeout=120, **how)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _version(self):
        with suppress(httpx2.HTTPError):
            return self.call("GET", "/version")["version"]
        return None

    def call(self, method, path, body=None, **query):
        headers = {"Authorization": f"token {self.token}"}
        with plain_client() as client:
            answer = client.request(method, f"{self.url}/api/v1{path}", json=body, params=query, headers=headers)
        return answer.raise_for_status().json()

    def new_repository(self):
        """Returns the path of its issues."""
        made = self.call("POST", "/user/repos", {"name": f"ops-{secrets.token_hex(4)}", "private": True})
        return f"/repos/{made['full_name']}/issues"

    def issues(self, path):
        """All of them, from its database and not its search index."""
        found, page = [], 1
        while more := self.call("GET", path, state="all", limit=50, page=page):
            found, page = found + more, page + 1
        return found
