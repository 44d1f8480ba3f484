"""The server, without a browser."""

import json
import re
import socket
import subprocess
import sys
import time
from base64 import b64encode
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from covary.explorer import assets, server
from tests.explorer.scenes import assert_reproduced


def fetch(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def talk(address, origin="own", query=None):
    parts = urlsplit(address)
    origin = f"http://{parts.netloc}" if origin == "own" else origin
    query = parts.query if query is None else query
    return connect(f"ws://{parts.netloc}/events?{query}", origin=origin, proxy=None)


def ask(page, id, value=None):
    page.send(json.dumps({"id": id, "value": value}))
    return json.loads(page.recv())


def upload(page, *paths, id="open"):
    return ask(page, id, [[path.name, b64encode(path.read_bytes()).decode()] for path in paths])


def test_it_listens_on_loopback_only(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with server.bind(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_it_serves_its_own_files_and_no_others(address):
    assert fetch(address, f"/?{urlsplit(address).query}") == (200, assets.static()["index.html"])
    for path in ["/../server.py", "/%2e%2e/server.py", "/static/app.js", "/awkward.csv"]:
        assert fetch(address, path)[0] == 404


def test_it_refuses_other_hosts_and_origins(address):
    page = f"/?{urlsplit(address).query}"
    assert fetch(address, page, Host=f"localhost:{urlsplit(address).port}")[0] == 200
    assert fetch(address, page, Host=f"other.invalid:{urlsplit(address).port}")[0] == 403
    assert fetch(address, page, Origin="http://other.invalid")[0] == 403
    for origin in [None, "null", "http://other.invalid", "http://127.0.0.1"]:
        with pytest.raises(InvalidStatus, match="403"), talk(address, origin):
            pass


def test_each_page_has_its_own_state_and_survives_nonsense(address):
    with talk(address) as one, talk(address) as other:
        one.send('{"id": "view", "value": "joint"}')
        assert json.loads(one.recv())["view"] == "joint"
        for nonsense in ["[", "3", '{"id": "view", "value": []}', b"\xff"]:
            other.send(nonsense)
            scene = json.loads(other.recv())
            assert (scene["view"], bool(scene["message"])) == ("data", True)


@pytest.mark.parametrize("query", ["", "token=", "token=0123abcd", "token=%C3%A9"])
def test_it_refuses_a_request_without_the_token(address, query):
    assert fetch(address, f"/?{query}")[0] == 403
    with pytest.raises(InvalidStatus, match="403"), talk(address, query=query):
        pass


def test_a_browser_gets_the_token_in_a_private_file(explorer, penguins_csv, tmp_path, monkeypatch):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/opened"\n')
    browser.chmod(0o700)
    options = "--ignore", "year", "--log", "body_mass_g"
    with (
        explorer(penguins_csv, *options, BROWSER=str(browser)) as server,
        talk(server.address) as page,
    ):
        scene = ask(page, "show")
        while not ((opened := tmp_path / "opened").exists() and opened.read_text()):
            time.sleep(0.01)
        path = Path(opened.read_text().strip().removeprefix("file://"))
        assert server.address in path.read_text()
        assert path.parent.stat().st_mode & 0o077 == 0
    monkeypatch.chdir(tmp_path)
    assert "cv.fit(" in scene["code"][1]
    assert_reproduced(scene)


def test_a_saved_model_opens_with_its_groups_and_its_table(
    address, penguins_csv, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, "-m", "covary", "fit", penguins_csv, "--by", "species"]
    subprocess.run([*command, "-o", "by.json"], check=True, capture_output=True)
    with talk(address) as page:
        assert upload(page, tmp_path / "by.json")["file"]["attaches"]
        attached = upload(page, penguins_csv, id="attach")
        assert attached["file"]["name"] == "penguins.csv with by.json"
        assert upload(page, penguins_csv, tmp_path / "by.json")["chart"] == attached["chart"]
        scene = ask(page, "group", 2)
    assert scene["controls"][0]["fields"][0]["options"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert scene["numbers"][0]["title"] == "From 124 rows"
    assert_reproduced(scene)


@pytest.mark.parametrize("files", [3, [], [["a.csv"]], [["..", "YQ=="]], [["a\0", ""]], [["a", 1]]])
def test_an_upload_that_is_no_file_is_refused(address, files):
    with talk(address) as page:
        scene = ask(page, "open", files)
    assert (scene["message"]["id"], scene["file"]["name"]) == ("open", "awkward.csv")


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
