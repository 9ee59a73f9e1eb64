"""Each test that takes `site` runs on both kinds of storage."""

import secrets
import shutil
import uuid
from contextlib import ExitStack

import pytest

from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import mlflow_client
from tests import servers
from tests.governance.site import Site
from tests.identities import Provider

STORAGE = ["sqlite", pytest.param("postgresql", marks=pytest.mark.external)]


@pytest.fixture(scope="session")
def production_servers(tmp_path_factory):
    with ExitStack() as stack:
        postgres = stack.enter_context(servers.postgres())
        variables = stack.enter_context(servers.s3(tmp_path_factory.mktemp("s3")))
        folder = tmp_path_factory.mktemp("mlflow")
        mlflow = stack.enter_context(
            servers.mlflow_server(folder, postgres.new_database(), variables)
        )
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in variables.items():
            patch.setenv(name, value)
        yield postgres, mlflow


@pytest.fixture(params=STORAGE)
def storage(request):
    return request.param


@pytest.fixture
def new_site(storage, request, tmp_path):
    """Makes sites that hold nothing yet. Those of one test share their key."""
    key = tmp_path / "key"
    key.write_text(secrets.token_hex(32))

    def make():
        home = tmp_path / uuid.uuid4().hex
        if storage == "sqlite":
            return Site(home)
        postgres, mlflow = request.getfixturevalue("production_servers")
        client = mlflow_client(Settings(mlflow_uri=mlflow))
        for model in client.search_registered_models():
            client.delete_registered_model(model.name)
        for experiment in client.search_experiments():
            client.set_experiment_tag(experiment.experiment_id, "oncopinion.step", "")
        return Site(
            home,
            database_url=postgres.new_database(),
            blob_url=f"s3://site/{home.name}",
            mlflow_uri=mlflow,
            audit_key_file=key,
        )

    return make


@pytest.fixture(scope="session")
def started_home(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("started"))
    site.client().close()
    return site.home


@pytest.fixture
def local_site(started_home, tmp_path):
    return Site(
        shutil.copytree(started_home, tmp_path / "home", ignore=shutil.ignore_patterns("mlflow"))
    )


@pytest.fixture
def site(storage, new_site, request):
    """Records 1 to 6 register, approve and promote the two shipped models."""
    if storage == "sqlite":
        return request.getfixturevalue("local_site")
    (made := new_site()).client().close()
    return made


@pytest.fixture(scope="module")
def provider():
    with ExitStack() as stack:
        yield Provider(lambda answer: stack.enter_context(servers.http_server(answer)))
