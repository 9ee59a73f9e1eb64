"""Writes the chart's values.schema.json, from its values.yaml and the product's own settings.

Run `python helm/values_schema.py` after a change to either.
"""

import json
from pathlib import Path
from typing import Any

import yaml

from oncopinion.platform.settings import Settings

CHART = Path(__file__).with_name("oncopinion")
SCHEMA_FILE = CHART / "values.schema.json"

Schema = dict[str, Any]

_SET_BY_THE_CHART = {
    *("home", "mode", "device", "database_url", "audit_key_file", "gateway_tls", "service_tls"),
    *(name for name in Settings.model_fields if name.endswith("_address")),
}
_NOT_FOR_A_POD = {"bundles", "token_file", "actor"}
_WEB_SET_BY_THE_CHART = {"address", "session_key_file", "client_secret_file"}


def _table(*required: str, **properties: Schema) -> Schema:
    closed = {"type": "object", "additionalProperties": False, "properties": properties}
    return closed | ({"required": list(required)} if required else {})


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _map(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _named(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


_TEXT, _ANY_TABLE = {"type": "string"}, {"type": "object"}
_TEXTS, _QUANTITY = _list(_TEXT), {"type": ["string", "number"]}
_NOT_ROOT = {"type": ["integer", "null"], "minimum": 1}
_LABELS = _table(matchLabels=_map(_TEXT), matchExpressions=_list(_ANY_TABLE))
_PEER = _table(
    ipBlock=_table("cidr", cidr=_TEXT, **{"except": _TEXTS}),
    namespaceSelector=_LABELS,
    podSelector=_LABELS,
) | {"minProperties": 1}
_TOLERATION = _table(
    **dict.fromkeys(("key", "operator", "value", "effect"), _TEXT),
    tolerationSeconds={"type": "integer"},
)
# The name of a vendor's resource has a slash.
_AMOUNTS = _map(_QUANTITY) | {"propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage)$|/"}}

# By key, wherever it stands. Any other key has the type of its default.
_STATED: dict[str, Schema] = {
    "settings": _named("Settings"),
    "env": _map({"type": ["string", "number", "boolean"]})
    | {"propertyNames": {"not": {"pattern": "^ONCOPINION_"}}},
    "resources": _table(requests=_AMOUNTS, limits=_AMOUNTS),
    "rollingUpdate": _table(maxSurge=_QUANTITY, maxUnavailable=_QUANTITY),
    "issuerRef": _table(name=_TEXT, kind=_TEXT, group=_TEXT)
    | {"dependencies": {"kind": ["name"], "group": ["name"]}},
    "tolerations": _list(_TOLERATION),
    "affinity": _table(
        **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), _ANY_TABLE)
    ),
    "metrics": _list(_ANY_TABLE),
    "ports": _list({"type": "integer", "minimum": 1, "maximum": 65535}),
    "pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "type": {"enum": ["ClusterIP", "NodePort", "LoadBalancer"]},
    "digest": _TEXT | {"pattern": "^(sha256:[0-9a-f]{64})?$"},
    "identity": _TEXT | {"pattern": r"\{service\}"},
    "duration": _TEXT | {"pattern": "^[0-9]+h$"},
    "restore": _TEXT | {"pattern": "^[A-Za-z0-9_.:-]*$"},
    **dict.fromkeys(("to", "clients", "prometheus"), _list(_named("Peer"))),
    **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), _NOT_ROOT),
}


def _like(default: object, key: str = "") -> Schema:
    if key in _STATED:
        return _STATED[key]
    match default:
        case dict() if default:
            return _table(**{name: _like(value, name) for name, value in default.items()})
        case dict():
            return _map(_TEXT)
        case list():
            return _TEXTS
        case bool():
            return {"type": "boolean"}
        case int():
            return {"type": "integer", "minimum": 0}
    return _TEXT | ({"minLength": 1} if default else {})


def _bare(part: Any, *, names: bool = False) -> Any:
    """Without prose and defaults, which would make the file stale at every small change."""
    if isinstance(part, list):
        return [_bare(one) for one in part]
    if not isinstance(part, dict):
        return part
    dropped = () if names else ("title", "description", "default", "format")
    return {k: _bare(v, names=k == "properties") for k, v in part.items() if k not in dropped}


def _settings() -> dict[str, Schema]:
    settings = _bare(Settings.model_json_schema(ref_template="#/definitions/{model}"))
    tables = settings.pop("$defs")
    for name in _SET_BY_THE_CHART | _NOT_FOR_A_POD:
        del settings["properties"][name]
    for name in _WEB_SET_BY_THE_CHART:
        del tables["WebSettings"]["properties"][name]
    tables["WebSettings"]["type"] = ["object", "null"]  # As Helm unsets a value.
    del tables["GatewayTls"], tables["ServiceTls"]
    return tables | {"Settings": settings}


def schema() -> Schema:
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    root = _like(values)
    root["properties"] |= {
        "defaults": _named("Service"),
        "services": _table(*values["services"], **dict.fromkeys(values["services"], _named("Own"))),
        "global": _ANY_TABLE,  # Helm adds it to a subchart's values.
    }
    definitions = {
        "Peer": _PEER,
        "Service": _like(values["defaults"]),
        "Own": _like(values["defaults"] | {"resources": {}}),
    }
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return draft | root | {"definitions": definitions | _settings()}


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(schema(), indent=1) + "\n")
