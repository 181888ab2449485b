"""What a route does for its backends: retries that walk down the tiers, and the hash."""

from datetime import timedelta

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.retry.host.previous_hosts.v3 import PreviousHostsPredicate
from envoy_data_plane.envoy.extensions.retry.priority.previous_priorities.v3 import (
    PreviousPrioritiesConfig,
)
from envoy_data_plane.google.protobuf import Any

from xds.model.cluster import RetryPolicy, RouteSettings

# No backend can have processed a request that failed in one of these ways.
_UNSEEN = ("connect-failure", "refused-stream", "reset-before-request")
_CONDITIONS = {
    "Reset": "reset",
    "GatewayError": "gateway-error",
    "ServerError": "5xx",
    "Unavailable": "unavailable",
}
_PRIORITIES = "envoy.retry_priorities.previous_priorities"
_HOSTS = "envoy.retry_host_predicates.previous_hosts"
_HOST_PICKS = 16  # to find an endpoint that the request has not been to


def retry_policy(retry: RetryPolicy) -> rds.RetryPolicy:
    per_try = None if retry.per_try_timeout is None else timedelta(seconds=retry.per_try_timeout)
    return rds.RetryPolicy(
        retry_on=_retry_on(retry),
        num_retries=retry.attempts,
        per_try_timeout=per_try,
        retry_back_off=rds.RetryPolicyRetryBackOff(base_interval=timedelta(seconds=retry.backoff)),
        retry_priority=rds.RetryPolicyRetryPriority(
            name=_PRIORITIES, typed_config=_priorities(retry)
        ),
        retry_host_predicate=[
            rds.RetryPolicyRetryHostPredicate(name=_HOSTS, typed_config=_hosts())
        ],
        host_selection_retry_max_attempts=_HOST_PICKS,
    )


def call_retry_policy(retry: RetryPolicy, timeout: float) -> core.RetryPolicy:
    """The same for the calls that Envoy itself makes, which have a message type of their own."""
    # Envoy also times each try out at the longest backoff, which unset is ten times the base.
    longest = max(retry.backoff, retry.per_try_timeout or timeout)
    return core.RetryPolicy(
        retry_on=_retry_on(retry),
        num_retries=retry.attempts,
        retry_back_off=core.BackoffStrategy(
            base_interval=timedelta(seconds=retry.backoff), max_interval=timedelta(seconds=longest)
        ),
        retry_priority=core.RetryPolicyRetryPriority(
            name=_PRIORITIES, typed_config=_priorities(retry)
        ),
        retry_host_predicate=[
            core.RetryPolicyRetryHostPredicate(name=_HOSTS, typed_config=_hosts())
        ],
        host_selection_retry_max_attempts=_HOST_PICKS,
    )


def hash_policy(settings: RouteSettings) -> list[rds.RouteActionHashPolicy]:
    key = settings.hash_key
    if key is None:
        return []
    policies = []
    if key.header:
        header = rds.RouteActionHashPolicyHeader(header_name=key.header)
        policies.append(rds.RouteActionHashPolicy(header=header, terminal=True))
    if key.cookie:
        cookie = rds.RouteActionHashPolicyCookie(name=key.cookie)
        policies.append(rds.RouteActionHashPolicy(cookie=cookie, terminal=True))
    address = rds.RouteActionHashPolicyConnectionProperties(source_ip=True)
    return [*policies, rds.RouteActionHashPolicy(connection_properties=address)]


def _retry_on(retry: RetryPolicy) -> str:
    return ",".join([*_UNSEEN, *(_CONDITIONS[name] for name in retry.also_on)])


def _priorities(retry: RetryPolicy) -> Any:
    """A request goes on to the best priority that it has not been to."""
    return Any.pack(PreviousPrioritiesConfig(update_frequency=retry.tries_per_priority))


def _hosts() -> Any:
    return Any.pack(PreviousHostsPredicate())
