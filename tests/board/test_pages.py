"""The pages' guards, over plain HTTP."""

import re

import pytest
import requests
from lxml import html

from oncopinion.platform.limits import MAX_REQUEST_BYTES
from tests.board.cases import LUNG, MARKUP, record
from tests.identities import Authority, real_provider
from tests.servers import free_ports


def fields(response):
    return {
        one.name: one.value
        for one in html.fromstring(response.text).xpath("//input[@type='hidden']")
    }


def signed_in(site, name="someone", **form):
    browser = requests.Session()
    stated = fields(browser.get(f"{site.url}/login")) | {"name": name, "token": site.token} | form
    return browser, browser.post(f"{site.url}/login", stated, allow_redirects=False)


def upload(browser, site, *files, **options):
    form = fields(browser.get(site.url))
    return browser.post(
        f"{site.url}/opinions", form, files=[("files", one) for one in files], **options
    )


def test_nothing_is_shown_without_signing_in_and_every_view_is_audited(board):
    opinion = board.connected.ask(record(LUNG, patient="viewed"))
    pages = [
        f"/opinions/{opinion.id}{part}"
        for part in ("", "/report.html", "/fhir.json", "/similar", "/what-if?without=0")
    ]
    browser, _ = signed_in(board, "viewer")

    for path in (*pages, "/cases"):
        refused, before = (
            requests.get(board.url + path),
            len(board.records(actor="viewer", opinion=opinion.id)),
        )
        assert ("/login" in refused.url, "viewed" in refused.text) == (True, False)
        shown = browser.get(board.url + path)
        assert (shown.status_code, shown.headers["Cache-Control"]) == (200, "no-store")
        assert re.match(
            "default-src 'none';.*frame-ancestors 'none'", shown.headers["Content-Security-Policy"]
        )
        assert len(board.records(actor="viewer", opinion=opinion.id)) > before
    assert "viewed" not in board.server.log


def test_signing_in_needs_the_token_and_this_sites_own_form(board):
    _, response = signed_in(board, next="//another.example/")

    assert response.headers["Location"] == "/"
    assert re.search(
        "session=[^;]+; HttpOnly; Path=/; SameSite=lax", response.headers["Set-Cookie"]
    )
    for wrong in ({"token": "wrong"}, {"state": "planted"}, {"name": " "}):
        browser, response = signed_in(board, **wrong)
        assert (response.status_code, "/login" in browser.get(board.url).url) == (401, True)
    browser, _ = signed_in(board)
    (cookie,) = browser.cookies
    cookie.value = cookie.value[:30] + cookie.value[30:].swapcase()
    assert "/login" in browser.get(board.url).url


def test_a_form_from_elsewhere_and_another_host_are_refused(board):
    opinion, (browser, _), (other, _) = (
        board.connected.ask(record(LUNG)),
        signed_in(board),
        signed_in(board),
    )
    address, form = f"{board.url}/opinions/{opinion.id}/feedback", {"verdict": "agree"}
    own, theirs = (form | fields(one.get(board.url)) for one in (browser, other))

    for data, headers in (
        (form, {}),
        (theirs, {}),
        (own, {"Origin": "https://another.example"}),
        (own, {"Origin": "null"}),
    ):
        assert browser.post(address, data, headers=headers).status_code == 403
    assert browser.get(board.url, headers={"Host": "another.example"}).status_code == 421
    assert not board.connected.get_opinion(opinion.id).feedback
    assert "Agreed." in browser.post(address, own, headers={"Origin": board.url}).text


def test_a_bad_upload_is_explained_with_its_files_names_as_text(board):
    browser, _ = signed_in(board)

    refused = upload(browser, board, ("good.json", record(LUNG)), ("<b onclick=x>.json", b"{"))

    page = html.fromstring(refused.text)
    assert (refused.status_code, "Document 2" in page.text_content()) == (400, True)
    assert [item.text for item in page.xpath("//ol/li")] == ["good.json", "<b onclick=x>.json"]
    assert upload(browser, board, ("large", bytes(MAX_REQUEST_BYTES + 1))).status_code == 413
    for path in (
        f"/opinions/{MARKUP.replace('/', '')}",
        "/cases?before=-1",
        "/opinions/1/what-if?without=x",
    ):
        response = browser.get(board.url + path)
        assert (response.status_code // 100, "<img" in response.text) == (4, False)


def test_beyond_loopback_the_web_server_needs_tls_and_oidc(local_site):
    run = local_site.cli("serve", gateway_address="127.0.0.1:0", web={"address": "192.0.2.1:8443"})

    assert "needs TLS and authentication" in run.stderr


@pytest.mark.external
def test_a_real_provider_signs_a_clinician_in_over_tls(local_site, node_folder, tmp_path):
    authority, (port,) = Authority(tmp_path / "ca"), free_ports(1)
    (secret := tmp_path / "secret").write_text("a secret: with signs\n")
    url = f"https://127.0.0.1:{port}"
    web = {
        "address": f"127.0.0.1:{port}",
        "client_id": "pages",
        "client_secret_file": str(secret),
        "scope": "openid opinions",
        "parameters": {"resource": "urn:oncopinion"},
    }
    with local_site.client() as client:
        link = f"{url}/opinions/{client.ask(record(LUNG)).id}"
    browser = requests.Session()
    browser.verify, browser.trust_env = str(authority.file), False

    with (
        real_provider(node_folder, f"{url}/login/callback") as oidc,
        local_site.serve(oidc=oidc, web=web, gateway_tls=authority.issue("public")) as server,
    ):
        (start,) = html.fromstring(browser.get(link).text).xpath("//main//a/@href")
        response = browser.get(url + start)
        for given in ({"login": "dr-who-signs-in", "password": "any"}, {}):
            (action,) = html.fromstring(response.text).xpath("//form/@action")
            response = browser.post(action, fields(response) | given)

        assert (response.url, response.status_code) == (link, 200)
        (cookie,) = (one for one in browser.cookies if "oncopinion" in one.name)
        assert (cookie.name.startswith("__Host-"), cookie.secure) == (True, True)
        assert browser.get(response.history[-1].url).status_code == 401
        assert browser.post(f"{server.url}/login", {"token": "any"}).status_code != 303
    assert local_site.records(action="opinion.report")[0].actor == "dr-who-signs-in"
