"""Python environments as users make them. uv fills them from its cache, so only the first run downloads."""

import json
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*words):
    return run(sys.executable, "-m", "uv", *words)


class Environment:
    def __init__(self, folder, *requirements):
        self.folder, self.python, self.capyweb = folder, folder / "bin/python", folder / "bin/capyweb"
        uv("venv", "--python", sys.executable, folder)
        self.pip("install", *requirements)

    def pip(self, command, *words):
        return uv("pip", command, "--python", self.python, *words)

    def versions(self):
        return {each["name"]: each["version"] for each in json.loads(self.pip("list", "--format", "json"))}

    def run(self, program, **options):
        return run(self.python, "-c", program, cwd=self.folder, **options)
