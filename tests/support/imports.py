"""A ServiceImport and its slices, as a multi-cluster controller writes them."""

from tests.support.objects import endpoint_slice, manifest, service

IMPORT = {"group": "multicluster.x-k8s.io", "kind": "ServiceImport"}


def service_import(name):
    spec = {"type": "ClusterSetIP", "ips": ["192.0.2.1"], **service(name)["spec"]}
    return manifest("multicluster.x-k8s.io/v1alpha1", "ServiceImport", name, spec=spec)


def imported_slice(name, cluster, *endpoints):
    made = endpoint_slice(name, endpoints, name=f"{name}-{cluster}")
    made["metadata"]["labels"] = {
        "multicluster.kubernetes.io/service-name": name,
        "multicluster.kubernetes.io/source-cluster": cluster,
    }
    return made
