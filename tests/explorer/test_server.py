"""The server, without a browser."""

import json
import re
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from covary.explorer import assets, server


def fetch(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def talk(address, origin):
    return connect(f"ws://{urlsplit(address).netloc}/events", origin=origin, proxy=None)


def test_it_listens_on_loopback_only():
    with server.bind(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_it_serves_its_own_files_and_no_others(address):
    assert fetch(address, "/") == (200, assets.static()["index.html"])
    for path in ["/../server.py", "/%2e%2e/server.py", "/static/app.js", "/awkward.csv"]:
        assert fetch(address, path)[0] == 404


def test_it_refuses_other_hosts_and_origins(address):
    assert fetch(address, "/", Host=f"localhost:{urlsplit(address).port}")[0] == 200
    assert fetch(address, "/", Host=f"other.invalid:{urlsplit(address).port}")[0] == 403
    assert fetch(address, "/", Origin="http://other.invalid")[0] == 403
    for origin in [None, "null", "http://other.invalid", "http://127.0.0.1"]:
        with pytest.raises(InvalidStatus, match="403"), talk(address, origin):
            pass


def test_each_page_has_its_own_state_and_survives_nonsense(address):
    with talk(address, address[:-1]) as one, talk(address, address[:-1]) as other:
        one.send('{"id": "view", "value": "joint"}')
        assert json.loads(one.recv())["view"] == "joint"
        for nonsense in ["[", "3", '{"id": "view", "value": []}', b"\xff"]:
            other.send(nonsense)
            scene = json.loads(other.recv())
            assert (scene["view"], bool(scene["message"])) == ("data", True)


def test_the_code_for_a_file_fits_it_with_the_same_options(address):
    with talk(address, address[:-1]) as page:
        page.send('{"id": "show"}')
        scene, names = json.loads(page.recv()), {}
    exec("\n".join(scene["code"]), names)
    assert names["model"].shrink == 0.1
    assert [row[1] for row in names["rest"].summary().cells()[1:]] == [
        row[1] for row in scene["numbers"][0]["rows"]
    ]


def test_a_taken_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "covary", "explore", "--no-browser", "--port", port]
        run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stdout) == (1, "")
    assert f"port {port}: another program has it" in run.stderr


def test_nothing_is_loaded_from_outside():
    addresses = re.findall(r"https?://[^\s\"')]+", "\n".join(assets.static().values()))
    assert set(addresses) == {"http://www.w3.org/2000/svg"}  # a namespace, which is never fetched
