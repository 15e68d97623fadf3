"""Stands in front of a server: `python withholding.py FLAG COMMAND...`

While the file FLAG exists, it keeps back the result of an edit, and puts its own pid and its parent's in
the file. So a kill can be timed between the effect and the answer.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

flag = Path(sys.argv[1])
with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE) as server:
    for line in server.stdout:
        if flag.exists() and b"```diff" in line:
            flag.write_text(json.dumps({"server": [server.pid, os.getpid()], "wrapper": [os.getppid()]}))
        else:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
