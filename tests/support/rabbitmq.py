"""A real RabbitMQ, and the fixtures that use it. RABBITMQ_BIN names the folder of another one than Debian's."""

import fcntl
import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from dashboard.demo import servers
from tests.support.rabbitmq_brokers import PASSWORD, USER, CeleryOnRabbitMq, LimitedQueues, QuorumQueues, RabbitMq

# Statistics are published at once, where a real server takes 5 s, and nothing is cached.
CONFIG = """[
  {rabbit, [{tcp_listeners, [{"%(host)s", %(amqp)d}]}, {default_user, <<"%(user)s">>},
            {default_pass, <<"%(password)s">>}, {collect_statistics_interval, %(tick)d},
            {quorum_tick_interval, %(tick)d}, {disk_free_limit, 1000000},
            {ssl_listeners, [{"%(host)s", %(amqps)d}]}, {ssl_options, [%(tls)s]}]},
  {rabbitmq_management, [{tcp_config, [{ip, "%(host)s"}, {port, %(http)d}]}, {management_db_cache_multiplier, 0},
                         {ssl_config, [{ip, "%(host)s"}, {port, %(https)d}, %(tls)s]}]}
]."""

# The management plugin gathers them every 5 s, and no setting goes below 1 s. So its gatherers get a shorter interval.
HURRY = """[sys:replace_state(rabbit_mgmt_metrics_collector:name(Table), fun(State) ->
              list_to_tuple([case Field of 5000 -> %(tick)d; _ -> Field end || Field <- tuple_to_list(State)]) end)
            || Table <- [queue_metrics, queue_coarse_metrics, channel_queue_metrics, channel_queue_exchange_metrics,
                         consumer_created]]."""


class Server(NamedTuple):
    amqp: int
    http: int
    amqps: int
    https: int
    certificate: str


@contextmanager
def rabbitmq_server(folder, statistics_ms=50):
    programs = Path(os.environ.get("RABBITMQ_BIN", "/usr/lib/rabbitmq/bin"))
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    epmd, distribution, *ports = (servers.free_port() for _ in range(6))
    made = Server(*ports, str(folder / "cert.pem"))
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem -addext"
    subprocess.run([*certify.split(), f"subjectAltName=IP:{servers.HOST}"], cwd=folder, check=True, capture_output=True)
    settings = {**made._asdict(), "host": servers.HOST, "user": USER, "password": PASSWORD, "tick": statistics_ms}
    settings["tls"] = f'{{certfile, "{made.certificate}"}}, {{keyfile, "{folder}/key.pem"}}, {{verify, verify_none}}'
    (folder / "advanced.config").write_text(CONFIG % settings)
    (folder / "plugins").write_text("[rabbitmq_management].")
    environment = {
        "PATH": path,
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "ERL_EPMD_PORT": str(epmd),
        "ERL_EPMD_ADDRESS": servers.HOST,
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 2 +sbwt none +sbwtdcpu none +sbwtdio none",  # No busy waiting.
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(distribution),
        "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
        "RABBITMQ_CONFIG_FILE": str(folder / "none"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        "RUNNING_UNDER_SYSTEMD": "true",  # The script then becomes the server, and does not wrap it.
    }
    mapper = [shutil.which("epmd", path=path), "-address", servers.HOST, "-port", epmd]
    command = [programs / "rabbitmq-server", "-eval", " ".join((HURRY % settings).split())]
    with (
        servers.process(mapper, folder / "epmd.log", environment, epmd),
        servers.process(command, folder / "rabbitmq.log", environment, made.amqps) as server,
    ):
        try:
            yield made
        finally:
            server.kill()  # An orderly stop takes seconds, to save what nobody will read.


@pytest.fixture(scope="session")
def rabbitmq_ports(tmp_path_factory):
    """One server for all of a run's processes. The first starts it, and stops it once the others have let go."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    ports = shared / "rabbitmq.json"
    with open(shared / "rabbitmq.starting", "w") as starting, open(shared / "rabbitmq.using", "w") as using:
        fcntl.flock(starting, fcntl.LOCK_EX)
        fcntl.flock(using, fcntl.LOCK_SH)
        with ExitStack() as owned:
            if not ports.exists():
                ports.write_text(json.dumps(owned.enter_context(rabbitmq_server(tmp_path_factory.mktemp("rabbitmq")))))
                owned.callback(ports.unlink)
                owned.callback(fcntl.flock, using, fcntl.LOCK_EX)
            fcntl.flock(starting, fcntl.LOCK_UN)
            yield Server(*json.loads(ports.read_text()))


def _on_its_own_vhost(kind):
    @pytest.fixture
    def fixture(rabbitmq_ports):
        with closing(kind(rabbitmq_ports.amqp, rabbitmq_ports.http, vhost=f"test/{uuid.uuid4().hex}")) as broker:
            yield broker

    return fixture


rabbitmq = _on_its_own_vhost(RabbitMq)
rabbitmq_quorum = _on_its_own_vhost(QuorumQueues)
rabbitmq_limited = _on_its_own_vhost(LimitedQueues)
rabbitmq_celery = _on_its_own_vhost(CeleryOnRabbitMq)
