"""The JSON Schema of the Helm chart's values, around that of the TOML."""
from generate_settings import Json

BOOLEAN: Json = {"type": "boolean"}
LABEL_VALUE = "^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$"


def _text(pattern: str) -> Json:
    return {"type": "string", "pattern": pattern}


def _table(**properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _map(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def schema(toml: Json) -> Json:
    labels = _map(_text(LABEL_VALUE))
    objects: Json = {"type": "array", "items": {"type": "object"}}
    for_each_pool: Json = {"settings": {"$ref": "#/definitions/settings"}, "remove": BOOLEAN,
                           "setup": {"enum": [False, True, "general", "low-latency"]}}
    pool = _table(labelValues={"type": "array", "minItems": 1, "uniqueItems": True, "items": _text(LABEL_VALUE)},
                  **for_each_pool)
    # "default" stands for the nodes that are in no pool.
    pool_name = _text("^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$") | {"not": {"const": "default"}}
    values = _table(
        image=_table(repository=_text(r"^[A-Za-z0-9\[][A-Za-z0-9._:/\[\]-]*$"), tag=_text("^[A-Za-z0-9_.-]{0,128}$"),
                     digest=_text("^(sha256:[0-9a-f]{64})?$"), pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]})
        | {"required": ["repository", "pullPolicy"]},
        imagePullSecrets={"type": "array", "items": _table(name={"type": "string"})},
        **for_each_pool,
        poolLabel=_text("^([a-z0-9.-]+/)?[A-Za-z0-9_.-]{0,63}$"),
        pools=_map(pool) | {"propertyNames": pool_name},
        nodeSelector=labels, nodeRequirements=objects, tolerations=objects,
        maxUnavailable={"type": ["integer", "string"], "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$"},
        minReadySeconds={"type": "integer", "minimum": 0, "maximum": 86400},
        priorityClassName=_text("^[a-z0-9.-]*$"),
        podLabels=labels, podAnnotations=_map({"type": "string"}), resources={"type": "object"},
        podMonitor=_table(enabled=BOOLEAN, labels=labels, interval=_text("^([0-9]+[hms])+$")),
        alerts=_table(enabled=BOOLEAN, labels=labels),
        dashboard=_table(enabled=BOOLEAN, labels=labels),
        # Helm gives this to a chart that is part of another.
        **{"global": {"type": "object"}})
    # The pod reads the metrics, so the chart says where they go.
    settings = _table(**{name: value for name, value in toml["properties"].items() if name != "metrics"})
    return {"$schema": toml["$schema"], "title": "The values of coreward's chart", **values,
            "required": ["image", "setup", "remove", "maxUnavailable"], "definitions": {"settings": settings}}
