"""A pod's volumes and variables, from the API server's objects."""

import base64
import json
import re


def field(pod, path):
    if found := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
        return pod["metadata"].get(found[1], {}).get(found[2], "")
    section, name = path.split(".")
    value = pod[section].get(name, {})
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(text)}" for key, text in value.items())
    return value


class Sources:
    def __init__(self, api, pod):
        self._api, self._pod = api, pod
        self._base = f"/api/v1/namespaces/{pod['metadata']['namespace']}"

    def variables(self, container):
        values = {}
        for variable in container.get("env", []):
            if (value := self._variable(variable)) is not None:
                values[variable["name"]] = value
        return values

    def _variable(self, variable):
        match variable.get("valueFrom"):
            case None:
                return variable.get("value", "")
            case {"fieldRef": {"fieldPath": path}}:
                return field(self._pod, path)
            case {"secretKeyRef": reference}:
                value = self._stored("secrets", reference).get(reference["key"])
                return value and value.decode()
            case {"resourceFieldRef": {"resource": resource}}:
                return "1" if resource.endswith("cpu") else str(1 << 30)
        raise NotImplementedError(variable)

    def files(self, volume):
        """The bytes at each path. A LookupError means that the pod must wait."""
        match volume:
            case {"emptyDir": _} | {"persistentVolumeClaim": _}:
                return {}
            case {"projected": {"sources": sources}}:
                return {path: data for each in sources for path, data in self.files(each).items()}
            case {"configMap": source}:
                return self._chosen("configmaps", source)
            case {"secret": source}:
                return self._chosen("secrets", source)
            case {"downwardAPI": {"items": items}}:
                values = {it["path"]: field(self._pod, it["fieldRef"]["fieldPath"]) for it in items}
                return {path: text.encode() for path, text in values.items()}
            case {"serviceAccountToken": source}:
                return {source["path"]: self._token(source).encode()}
        raise NotImplementedError(volume)

    def _chosen(self, kind, source):
        stored = self._stored(kind, source)
        if "items" not in source:
            return stored
        return {item["path"]: stored[item["key"]] for item in source["items"]}

    def _stored(self, kind, source):
        name = source.get("name") or source["secretName"]
        found = self._api.find(f"{self._base}/{kind}/{name}")
        if found is None and not source.get("optional"):
            raise LookupError(f"{kind}/{name}")
        found = found or {}
        text = found.get("data", {}) if kind == "configmaps" else {}
        binary = found.get("binaryData" if kind == "configmaps" else "data", {})
        decoded = {key: base64.b64decode(value) for key, value in binary.items()}
        return decoded | {key: value.encode() for key, value in text.items()}

    def _token(self, source):
        metadata = self._pod["metadata"]
        spec = {
            "audiences": [source["audience"]] if "audience" in source else [],
            "expirationSeconds": 86_400,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"]},
        }
        path = f"{self._base}/serviceaccounts/{self._pod['spec']['serviceAccountName']}/token"
        return self._api.request("POST", path, {"spec": spec})["status"]["token"]
