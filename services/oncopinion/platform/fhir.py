"""What several services need to know of FHIR."""

from typing import Any

AMENDED = ("amended", "corrected", "appended")

_WITHHELD = ("incomplete", "too-costly", "suppressed", "timeout", "forbidden", "transient")


def is_incomplete(resource: dict[str, Any]) -> bool:
    meta = resource.get("meta", {})
    labels = {label.get("code") for label in (*meta.get("tag", ()), *meta.get("security", ()))}
    return not labels.isdisjoint(("SUBSETTED", "REDACTED")) or any(
        issue.get("severity") in ("error", "fatal") or issue.get("code") in _WITHHELD
        for issue in resource.get("issue", ())
    )
