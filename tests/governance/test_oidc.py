"""Keys that rotate, claims as providers write them, and a real provider."""

import asyncio
from contextlib import ExitStack

import pytest
import requests

from oncopinion.gateway import keys, oidc
from oncopinion.platform import errors
from oncopinion.platform.sections import OidcSettings
from tests.conftest import EXAMPLE
from tests.identities import Provider, new_key, real_provider
from tests.servers import eventually, http_server


def test_new_keys_work_at_once_withdrawn_ones_stop_and_an_outage_is_bridged(monkeypatch):
    async def rotate(provider):
        tokens, old = oidc.Tokens(OidcSettings(**provider.settings)), provider.token("clinician")
        assert (await tokens.caller_of(old)).roles == ["clinician"]
        for number in range(20):
            with pytest.raises(errors.UnauthenticatedError):
                await tokens.caller_of(provider.token(key=new_key(str(number))))
        assert len(provider.server.asked) == 2

        monkeypatch.setattr(keys, "PAUSE_SECONDS", 0)
        provider.keys = [new_key("second")]
        new = provider.token("clinician")
        assert await tokens.caller_of(new)
        with pytest.raises(errors.UnauthenticatedError):
            await tokens.caller_of(old)

        monkeypatch.setattr(keys, "FRESH_SECONDS", 0)
        provider.keys, provider.up = [new_key("third")], False
        for _ in range(5):
            assert await tokens.caller_of(new)
            await asyncio.sleep(0.02)
        provider.up = True
        with pytest.raises(errors.UnauthenticatedError):  # noqa: PT012
            for _ in range(1000):
                await tokens.caller_of(new)
                await asyncio.sleep(0.02)

        provider.up = False
        with pytest.raises(errors.UnavailableError, match="issuer"):
            await oidc.Tokens(OidcSettings(**provider.settings)).caller_of(provider.token())

    with ExitStack() as stack:
        asyncio.run(rotate(Provider(lambda answer: stack.enter_context(http_server(answer)))))


@pytest.mark.parametrize(
    ("settings", "claims", "roles"),
    [
        ({}, {"roles": "auditor"}, ["auditor"]),
        ({}, {"roles": "former auditor"}, []),
        ({}, {"roles": {"auditor": False}}, []),
        ({"roles_claim": "scope"}, {"scope": "openid auditor"}, ["auditor"]),
        (
            {"roles_claim": "https://a.example/r"},
            {"https://a.example/r": ["approver"]},
            ["approver"],
        ),
        ({"roles": {"Board": ["clinician"]}}, {"roles": ["Board", "auditor"]}, ["clinician"]),
    ],
)
def test_roles_are_read_from_the_claim_that_the_site_names(provider, settings, claims, roles):
    tokens = oidc.Tokens(OidcSettings(**provider.settings | settings))

    assert asyncio.run(tokens.caller_of(provider.token(**claims))).roles == roles


@pytest.mark.external
def test_a_real_providers_token_gets_an_opinion(local_site, node_folder):
    def token(resource):
        form = {"grant_type": "client_credentials", "resource": resource}
        response = requests.post(
            f"{settings['issuer']}/token", form, auth=("ehr", "test"), timeout=5
        )
        return response.json()["access_token"]

    with real_provider(node_folder) as settings, local_site.serve(oidc=settings) as server:
        with server.client(
            token=eventually(lambda: token("urn:oncopinion"), ignoring=OSError)
        ) as client:
            opinion = client.ask(EXAMPLE)
        with (
            server.client(token=token("urn:another")) as client,
            pytest.raises(errors.UnauthenticatedError, match="audience"),
        ):
            client.ask(EXAMPLE)

    assert local_site.records(opinion=opinion.id)[0].actor == "ehr"
