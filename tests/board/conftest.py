import pytest

from oncopinion.knowledge.civic.releases import Releases, read_export
from tests.board.cases import MARKUP, export
from tests.governance.site import Site


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    """A running site, with a synthetic release of evidence."""
    site = Site(tmp_path_factory.mktemp("board"))
    against = {"molecular_profile": "KRAS G12", "evidence_direction": "Does Not Support"}
    marked = dict.fromkeys(("therapies", "disease", "evidence_statement", "citation"), MARKUP)
    items = "KRAS G12C", against, {"molecular_profile": "STK11 E199*", **marked}
    Releases(site.settings()).add(read_export(export(*items)), None)
    with site.serve() as site.server, site.server.client() as site.connected:
        site.url, site.token = site.server.url, (site.home / "token").read_text()
        yield site
