"""Debian's clickhouse-server on loopback, as one server or a cluster of shards."""

import http.client
import os
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

from .host import BUILD, DEADLINE_S, wait_until
from .loopback import LOOPBACK, free_ports

SERVER = BUILD / "clickhouse/usr/sbin/clickhouse-server"
CLUSTER = "fleet"
DATABASE = "profd"
# Besides the default user, who needs no password.
USER, PASSWORD = "pusher", "open-sesame-4711"

CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>{host}</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{directory}/data/</path><tmp_path>{directory}/tmp/</tmp_path>
<users_config>users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>268435456</mark_cache_size><timezone>UTC</timezone>
<keep_alive_timeout>3</keep_alive_timeout>
<remote_servers><{cluster}>{shards}</{cluster}></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>{host}</host><port>{tcp}</port></replica></shard>"
ACCESS = (
    f"<networks><ip>{LOOPBACK}</ip></networks><profile>default</profile><quota>default</quota>"
)
# With the default of 50 ms, a busy machine makes a shard look unreachable.
USERS = f"""<yandex>
<profiles><default><background_pool_size>2</background_pool_size>
<connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms></default></profiles>
<users><default><password></password>{ACCESS}</default>
<{USER}><password>{PASSWORD}</password>{ACCESS}</{USER}></users>
<quotas><default></default></quotas>
</yandex>"""


def url_of(port: int, database: str = DATABASE) -> str:
    return f"clickhouse+http://{LOOPBACK}:{port}/{database}"


class Shard:
    """One server. Its data and ports outlast kill()."""

    def __init__(self, directory: Path, port: int, tcp: int, cluster: list[int]) -> None:
        self.directory, self.port = directory, port
        self.log = directory / "log"
        directory.mkdir(parents=True)
        shards = "".join(SHARD.format(host=LOOPBACK, tcp=each) for each in cluster)
        (directory / "users.xml").write_text(USERS)
        (directory / "config.xml").write_text(CONFIG.format(
            host=LOOPBACK, http=port, tcp=tcp, directory=directory, cluster=CLUSTER, shards=shards
        ))

    def url(self, database: str = DATABASE) -> str:
        return url_of(self.port, database)

    def launch(self) -> None:
        assert SERVER.exists(), f"run: make {os.path.relpath(SERVER)}"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [SERVER, f"--config-file={self.directory}/config.xml"], cwd=self.directory,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )

    def is_ready(self) -> bool:
        assert self.process.poll() is None, f"ClickHouse did not start:\n{self.log.read_text()}"
        try:
            return self.sql("SELECT 1", "default") == [["1"]]
        except ConnectionError:
            return False

    def start(self) -> None:
        self.launch()
        wait_until(self.is_ready, "ClickHouse answers")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait(DEADLINE_S)

    def sql(self, statement: str, database: str = DATABASE) -> list[list[str]]:
        """The rows, with their fields as TabSeparated writes them."""
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, DEADLINE_S)) as connection:
            options = urlencode({"database": database, "insert_distributed_sync": 1})
            connection.request("POST", f"/?{options}", statement.encode())
            reply = connection.getresponse()
            text = reply.read().decode(errors="surrogateescape")
        assert reply.status == 200, f"{statement:.300}: {text}"
        return [line.split("\t") for line in text.split("\n")[:-1]]


class Cluster:
    """Runs inside `with`. It has no schema: `push --init --cluster fleet` on each shard makes one.
    Without --cluster, a shard serves as a single server."""

    def __init__(self, directory: Path, size: int = 2) -> None:
        ports = free_ports(2 * size)
        self.shards = [
            Shard(directory / f"shard-{i}", ports[i], ports[size + i], ports[size:])
            for i in range(size)
        ]
        self.url, self.sql = self.shards[0].url, self.shards[0].sql

    def __enter__(self) -> "Cluster":
        with ExitStack() as stack:
            for shard in self.shards:
                shard.launch()
                stack.callback(shard.kill)
            for shard in self.shards:
                wait_until(shard.is_ready, "ClickHouse answers")
            self.running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.running.close()
