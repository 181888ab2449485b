"""Where a scene's objects are kept: in a real API server, or in files for zonewise alone."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from bench.proxy.objects import Object
from e2e.cluster import NAMESPACE
from e2e.control_plane import ControlPlane
from e2e.manifests import as_yaml, create, gateway_class, manifest, path
from e2e.zonewise import ACCOUNT, install_crds, install_role


class Cluster(ControlPlane):
    def __enter__(self) -> Self:
        super().__enter__()
        install_crds(self.api)
        install_role(self.api)
        create(self.api, manifest("Namespace", NAMESPACE), gateway_class())
        return self

    def start_controllers(self) -> None:
        """Starts none: the scenes write their own slices."""

    @property
    def zonewise_flags(self) -> list[str]:
        kubeconfig = self.kubeconfig_for(*ACCOUNT)
        return ["--kubernetes", f"--kubeconfig={kubeconfig}", "--enable-kind=all"]

    def add(self, *objects: Object) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda each: create(self.api, each), objects))

    def change(self, changed: Object) -> None:
        self.api.patch(_path(changed), {"spec": changed["spec"]})

    def remove(self, *objects: Object) -> None:
        for each in objects:
            self.api.delete(_path(each))

    def status_writes(self) -> int:
        """As the API server counts them."""
        counted = r'^apiserver_request_total\{.*subresource="status".*\} (\S+)$'
        metrics = self.api.get("/metrics")
        lines = re.finditer(counted, metrics, re.MULTILINE)
        return sum(int(float(line[1])) for line in lines if "gateway.networking" in line[0])


class Files:
    """Objects that are added together share a file, and are changed or removed together."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._manifests = directory, directory / "manifests"
        self._manifests.mkdir()
        self.zonewise_flags = [f"--file={self._manifests}"]

    def add(self, *objects: Object) -> None:
        draft = self.directory / "draft"
        draft.write_text(as_yaml(*objects))
        draft.replace(self._file(objects[0]))

    change = add

    def remove(self, *objects: Object) -> None:
        self._file(objects[0]).unlink()

    def status_writes(self) -> int:
        return 0

    def _file(self, first: Object) -> Path:
        return self._manifests / f"{first['kind']}-{first['metadata']['name']}.yaml"


def _path(of: Object) -> str:
    return path(of["kind"], of["metadata"]["name"])
