"""The least that DBOS needs to send one request durably: `python dbos_app.py CONFIG [URL WORKFLOW_ID]`.

With no workflow to start, it only launches, which recovers those that it left unfinished.
"""

import http.client
import json
import sys
import threading

from dbos import DBOS, SetWorkflowID

DBOS(config=json.loads(sys.argv[1]))


@DBOS.step()
def send(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/orders", b'{"to": "ana@acme.example"}')
    return connection.getresponse().read()


@DBOS.workflow()
def workflow(url):
    return send(url)


DBOS.launch()
print("launched", flush=True)
if sys.argv[2:]:
    with SetWorkflowID(sys.argv[3]):
        workflow(sys.argv[2])
threading.Event().wait()
