"""The Python client. It returns the messages of `oncopinion.v1` and raises typed errors."""

from oncopinion.client.documents import read_documents
from oncopinion.client.governance import Governance
from oncopinion.client.opinions import Client

__all__ = ["Client", "Governance", "read_documents"]
