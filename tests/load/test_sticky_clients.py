"""Which pods the control loop calls sick, where clients stay on a pod whatever its limit."""

import pytest

from tests.load.test_loop import PODS, ZONES, Replica, counts
from xds.model.pod_limits import PodLimits

POD = next(iter(PODS))


@pytest.mark.parametrize(
    ("requests", "fails", "takes", "sick"),
    [(30, 0.5, 50, True), (30, 0, 400, True), (90, 0.5, 50, True), (90, 0, 400, False)],
    ids=["failing", "slow", "failing and busy", "overloaded"],
)
def test_a_slow_pod_is_sick_only_if_well_pods_bear_as_much(requests, fails, takes, sick):
    replica = Replica()
    replica.run(5)
    for _ in range(25):
        replica.now += 1
        for zone in ZONES:
            sent = {pod: counts(30, 0, 50) for pod in PODS if PODS[pod][0] == zone}
            if POD in sent:
                sent[POD] = counts(requests, fails, takes)
            replica.tell(zone, zone, sent)
        replica.apply(replica.demand.tick(replica.now))
    (learnt,) = replica.graph.all(PodLimits)
    assert [pod for pod, _ in learnt.limits] == [(POD, 8080)]
    assert learnt.sick == (((POD, 8080),) if sick else ())
