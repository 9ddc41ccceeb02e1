"""A real sshd on loopback, with keys, users and settings of its own."""

import os
import subprocess
from pathlib import Path

from .host import BUILD, DEADLINE_S, run, wait_until, words
from .loopback import free_ports

SSHD = BUILD / "sshd/usr/sbin/sshd"
# Each is also a user, who is root with that login shell.
SHELLS = ("sh", "bash", "zsh")
# In the server's own mount namespace, so that what lies there is out of the client's reach.
FAR_DIRECTORY = "/run/far"
ENTER = f"""
mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd {FAR_DIRECTORY} &&
mount --bind "$0" /etc/passwd && exec "$@"
"""


class Sshd:
    """Runs inside `with`. With `env`, profctl reaches it as the host "far"."""

    def __init__(self, directory: Path, profd_socket: Path) -> None:
        self.directory = directory
        self.home = directory / "home"
        self.home.mkdir()
        (port,) = free_ports(1)
        for key in ("host", "user"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key)
        self._write(
            "passwd", "root:x:0:0::/root:/bin/sh", "sshd:*:65534:65534::/run/sshd:/bin/false",
            "far-only:*:4242:4242::/:/bin/false",
            *(f"{shell}:*:0:0::{self.home}:/bin/{shell}" for shell in SHELLS),
        )
        self._write("known_hosts", f"[127.0.0.1]:{port} {(directory / 'host.pub').read_text()}")
        self._write(
            "sshd_config", f"ListenAddress 127.0.0.1:{port}", f"HostKey {directory}/host",
            f"AuthorizedKeysFile {directory}/user.pub", f"AllowUsers {' '.join(SHELLS)}",
            "AuthenticationMethods publickey", "StrictModes no", "PidFile none",
            "DisableForwarding yes",
            f"SetEnv PATH={BUILD}:{os.defpath} PROFD_SOCKET={profd_socket} PAGER=cat TZ=UTC",
        )
        self._write(
            "ssh_config", "HostName 127.0.0.1", f"Port {port}", "User sh", "BatchMode yes",
            f"IdentityFile {directory}/user", "IdentitiesOnly yes", "IdentityAgent none",
            f"UserKnownHostsFile {directory}/known_hosts", "KexAlgorithms curve25519-sha256",
        )
        self.env = {"PROFD_SSH": f"ssh -F {directory}/ssh_config"}

    def _write(self, name: str, *lines: str) -> None:
        (self.directory / name).write_text("".join(f"{line}\n" for line in lines))

    def __enter__(self) -> "Sshd":
        log = self.directory / "log"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                words("unshare", "--mount", "sh", "-c", ENTER, self.directory / "passwd",
                      SSHD, "-D", "-e", "-f", self.directory / "sshd_config"),
                stdin=subprocess.DEVNULL, stdout=file, stderr=file,
            )

        def listens() -> bool:
            assert self.process.poll() is None, f"sshd did not start:\n{log.read_text()}"
            return "Server listening" in log.read_text()

        wait_until(listens, "sshd listens")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait(DEADLINE_S)
