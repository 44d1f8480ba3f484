"""Who may use the server.

The printed address holds a token, which lasts for one run. A page that shows the token is given
a key, which the next run on that port accepts too, so that the page reconnects after a restart.
Another account could take the port between the runs, so the page sends nothing until the server
has proved that it knows the key.
"""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path


class Access:
    def __init__(self, port: int) -> None:
        self.token, self.key = secrets.token_hex(24), secrets.token_hex(24)
        self._keys = [self.key]
        with suppress(OSError, RuntimeError):  # with no home to write in, only reconnecting is lost
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            (path := _folder() / str(port)).touch(0o600)
            self._keys += path.read_text("ascii", "ignore").split()
            path.write_text(self.key)

    def admits(self, secret: str) -> bool:
        known = [self.token, *self._keys]
        return any(secrets.compare_digest(secret.encode(), each.encode()) for each in known)

    def proofs(self, challenge: str) -> str:
        """A digest of the challenge with each key, which only a holder of that key can make."""
        return " ".join(hashlib.sha256(f"{challenge}:{k}".encode()).hexdigest() for k in self._keys)


def earlier_ports() -> list[int]:
    """The ports of this user's earlier runs, the latest first."""
    with suppress(OSError, RuntimeError):
        paths = sorted(_folder().iterdir(), key=os.path.getmtime, reverse=True)
        return [int(path.name) for path in paths if path.name.isdecimal()]
    return []


def _folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "covary", "explorer")
