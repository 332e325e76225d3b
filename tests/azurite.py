"""A pytest plugin: Azurite on free loopback ports, and empty containers for each test."""

import base64
import os
import re
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from lakefall.storage.azure_identity import use_credential

ACCOUNT = "lakefalltests"


class FixedToken:
    """Stands in for DefaultAzureCredential, which would look for a real identity."""

    def get_token(self, *scopes, **options):
        from azure.core.credentials import AccessToken

        return AccessToken("test-token", 2**31 - 1)


@pytest.fixture(autouse=True, scope="session")
def fixed_token():
    use_credential(FixedToken())


@contextmanager
def running_azurite(folder):
    """Starts the blob and queue services, and yields their connection string."""
    key = base64.b64encode(os.urandom(32)).decode()
    with ExitStack() as stack:
        servers = {
            service: stack.enter_context(_server(service, key, folder))
            for service in ("blob", "queue")
        }
        endpoints = "".join(
            f"{service.title()}Endpoint={_address(server)}/{ACCOUNT};"
            for service, server in servers.items()
        )
        yield f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={key};{endpoints}"


@contextmanager
def _server(service, key, folder):
    command = [f"azurite-{service}", f"--{service}Host", "127.0.0.1", f"--{service}Port", "0"]
    command += ["--silent", "--skipApiVersionCheck", "--disableTelemetry", "--location", folder]
    env = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


def _address(server):
    for line in server.stdout:
        if found := re.search(r"listens on (http://\S+)", line):
            return found[1]
    raise RuntimeError(f"{server.args[0]} did not start")


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The connection string of an Azurite that lasts for the session."""
    if not shutil.which("azurite-blob"):
        pytest.skip("Azurite is not on PATH; install it with `npm install -g azurite`")
    with running_azurite(tmp_path_factory.mktemp("azurite")) as connection_string:
        yield connection_string


@pytest.fixture
def storage_env(azurite):
    """The environment that points Lakefall at new, empty containers on Azurite."""
    from lakefall.storage.blob import open_containers, open_tables_container

    suffix = uuid.uuid4().hex[:12]
    env = {
        "LAKEFALL_STORAGE": azurite,
        "LAKEFALL_LANDING_CONTAINER": f"landing-{suffix}",
        "LAKEFALL_LAKE_CONTAINER": f"lake-{suffix}",
        "LAKEFALL_TABLES_CONTAINER": f"tables-{suffix}",
    }
    containers = (*open_containers(env), open_tables_container(env))
    for container in containers:
        container.client.create_container()
    yield env
    for container in containers:
        container.client.delete_container()


@pytest.fixture
def app_env(storage_env, warehouse_env, request):
    """New containers, and an empty warehouse on each engine that can reach them."""
    if "LAKEFALL_SPARK" in warehouse_env:
        return storage_env | request.getfixturevalue("spark_on_azurite")
    return storage_env | warehouse_env


@pytest.fixture(scope="session")
def spark_on_azurite(azurite, tmp_path_factory):
    """The environment that names a Spark server with Hadoop's Azure driver, pointed at Azurite."""
    from lakefall.engines.spark.local.installing import DELTA_PACKAGE
    from lakefall.engines.spark.local.server import FOR_SMALL_TABLES, running_spark
    from lakefall.storage.blob import open_account
    from tests.harness import spark_address

    spark_address()  # Skips the test unless Spark is wanted.
    hosts = tmp_path_factory.mktemp("spark") / "hosts"
    names = (f"{ACCOUNT}.{service}.localhost" for service in ("blob", "dfs"))
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()} {' '.join(names)}\n")
    account = open_account({"LAKEFALL_STORAGE": azurite})
    settings = {
        "spark.jars.packages": f"{DELTA_PACKAGE},org.apache.hadoop:hadoop-azure:3.5.0",
        "spark.driver.defaultJavaOptions": f"-Djdk.net.hosts.file={hosts}",
        "spark.hadoop.fs.azure.account.key": account.credential.account_key,
        "spark.hadoop.fs.azure.account.hns.enabled": "false",
        "spark.hadoop.fs.azure.always.use.https": "false",
        "spark.hadoop.fs.azure.networking.library": "JDK_HTTP_URL_CONNECTION",
        "spark.hadoop.fs.azure.io.retry.max.retries": "1",
    }
    with running_spark(FOR_SMALL_TABLES | settings) as spark:
        yield {"LAKEFALL_SPARK": spark.address}


@contextmanager
def soft_delete(env, days):
    """Azurite reports this setting, though it keeps nothing."""
    from azure.storage.blob import RetentionPolicy

    from lakefall.storage.blob import open_account

    account = open_account(env)
    account.set_service_properties(delete_retention_policy=RetentionPolicy(True, days))
    try:
        yield
    finally:
        account.set_service_properties(delete_retention_policy=RetentionPolicy(False))
