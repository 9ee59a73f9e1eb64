import pytest

from tests.mutation import outcomes


@pytest.mark.shared
def test_damaged_files_of_every_kind_get_an_opinion_or_an_input_error(client):
    counts, faults = outcomes(client, range(1500))

    assert faults == []
    assert min(counts[way] for way in ("answer", "abstention", "MALFORMED_DOCUMENT")) > 50
