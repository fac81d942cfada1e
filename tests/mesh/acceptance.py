"""Asks an API server whether it takes what `render` writes."""

import functools
import itertools
import json
import urllib.error

from mesh.renderings import ODD_VALUES, documents_of, render_odd

# No definition of this kind is at hand.
NOT_CHECKED = "PodMonitor"


class Judge:
    def __init__(self, api, only=""):
        """`only` is part of the `apiVersion` of the objects to judge."""
        self._api, self._only = api, only
        self._accepted = set()
        self._plurals = functools.cache(self._read_plurals)

    def _read_plurals(self, prefix):
        resources = self._api.request("GET", prefix)["resources"]
        return {it["kind"]: it["name"] for it in resources if "/" not in it["name"]}

    def objection(self, document, dry_run=True):
        """To a strict server-side apply, if there is one."""
        version, metadata = document["apiVersion"], document["metadata"]
        prefix = "/api/v1" if version == "v1" else f"/apis/{version}"
        plural = self._plurals(prefix)[document["kind"]]
        query = "fieldManager=kubectl&fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        path = f"{prefix}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}?{query}"
        try:
            self._api.request("PATCH", path, document, "apply-patch+yaml")
        except urllib.error.HTTPError as error:
            return json.load(error)["message"][:1000]
        return None

    def objections(self, text):
        found = []
        for document in documents_of(text):
            is_judged = document["kind"] != NOT_CHECKED and self._only in document["apiVersion"]
            if not is_judged or (key := json.dumps(document)) in self._accepted:
                continue
            if objection := self.objection(document):
                found.append(objection)
            else:
                self._accepted.add(key)
        return found

    def odd_faults(self, toolgate, key, targets):
        """The odd values that `render` neither refuses by name nor turns into valid objects."""
        faults = []
        assert all(render_odd(toolgate, target).returncode == 0 for target in targets)
        for value, target in itertools.product(ODD_VALUES[key], targets):
            done = render_odd(toolgate, target, {key: value})
            if done.returncode == 0:
                faults += [(value, objection) for objection in self.objections(done.stdout)]
            elif done.returncode != 2 or not names(done.stderr, key):
                faults.append((value, done.stderr))
        return faults


def names(message, key):
    """A fault that is found as the file is read has its line instead."""
    return key.rsplit(".", 1)[-1] in message or ("toolgate.yaml" in message and "line" in message)
