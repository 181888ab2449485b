from pathlib import Path

import pytest
import yaml

from tests.support.envoy import Envoy, own_address
from tests.support.objects import endpoint, endpoint_slice, policy, service
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import Traffic

EXAMPLE = (Path(__file__).parents[2] / "examples/envoy/hand-written.yaml").read_text()


def hand_written(server, address, api_type, standalone):
    host, port = server.address.split(":")
    text = (
        EXAMPLE.replace("127.0.0.1, port_value: 18000", f"{host}, port_value: {port}")
        .replace("127.0.0.1, port_value: 10080", f"{address}, port_value: 10080")
        .replace("port_value: 9901", "port_value: 0")
        .replace("DELTA_GRPC", api_type)
    )
    bootstrap = yaml.safe_load(text)
    if standalone:
        source = {"api_config_source": bootstrap.pop("dynamic_resources")["ads_config"]}
        bootstrap["static_resources"]["clusters"][0]["eds_cluster_config"]["eds_config"] = source
    return bootstrap


def slice_of(name, *pods):
    return endpoint_slice(name, [endpoint(pod.address, pod.zone) for pod in pods])


@pytest.mark.parametrize("api_type", ["DELTA_GRPC", "GRPC"])
@pytest.mark.parametrize("standalone", [False, True], ids=["ads", "eds"])
def test_a_hand_written_cluster_gets_locality_and_backups(tmp_path, api_type, standalone):
    backups = policy("Service", "web", failover={"backendRefs": [{"name": "web-dr", "port": 80}]})
    with Pods() as pods:
        near, far = pods.add("near", "zone-a"), pods.add("far", "zone-b")
        fixed = [service("web"), service("web-dr"), slice_of("web-dr", pods.add("backup")), backups]
        address = own_address()
        with (
            Server(tmp_path, *fixed, slice_of("web", near, far)) as server,
            Envoy(
                bootstrap=hand_written(server, address, api_type, standalone), bind=address
            ) as envoy,
            Traffic(envoy.url(10080), rate=200) as traffic,
        ):
            assert traffic.sample(30) == {"near": 30}
            server.write(*fixed, slice_of("web", far))
            traffic.wait_for({"far"})
            far.stop()
            traffic.wait_for({"backup"})
            server.write(*fixed, slice_of("web", near))
            traffic.wait_for({"near"})
            assert (traffic.failures, envoy.rejections()) == ([], {})
