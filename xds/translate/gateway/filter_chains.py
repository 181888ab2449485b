"""A Gateway's HTTP and HTTPS listeners as proxies serve them, and the secrets of all listeners."""

from collections import defaultdict
from collections.abc import Sequence

from xds.graph.view import View
from xds.model.listener import FilterChain, KeyPair, Tls
from xds.model.ref import Ref
from xds.translate.gateway.certificates import ca_bundle, key_pair
from xds.translate.gateway.gateways import gateway_state
from xds.translate.gateway.hostnames import ANY, covers
from xds.translate.gateway.listeners import Listener

# Up to so many listeners on a port, the route configuration of each names all the others.
_MAX_FOREIGN = 64


def placed_listeners(view: View, gateway: Ref) -> tuple[Listener, ...]:
    """A Gateway's listeners that hold a port and a hostname, ordered by hostname."""
    state = view.derive(gateway_state, gateway)
    listeners = state.all_listeners if state and state.accepted else ()
    return tuple(sorted((x for x in listeners if x.holds_hostname), key=lambda x: x.hostname))


def listeners_by_name(view: View, gateway: Ref) -> dict[str, tuple[Listener, ...]]:
    """A Gateway's listeners, grouped by socket under the name of their Envoy listener."""
    found: defaultdict[str, list[Listener]] = defaultdict(list)
    for listener in sorted(view.derive(placed_listeners, gateway), key=lambda x: x.socket):
        found[listener_name(gateway, listener)].append(listener)
    return {name: tuple(listeners) for name, listeners in found.items()}


def listener_name(gateway: Ref, listener: Listener) -> str:
    """The name of the Envoy listener that serves a Gateway's listener."""
    port, protocol = listener.socket
    return f"{gateway.path}/{port}{'/udp' if protocol == 'UDP' else ''}"


def filter_chains(view: View, gateway: Ref) -> tuple[FilterChain, ...]:
    """A Gateway's HTTP filter chains, named by port and hostname so that a rename drains none."""
    chains = []
    for name, on_port in view.derive(listeners_by_name, gateway).items():
        port = on_port[0].spec.port
        if on_port[0].spec.protocol == "HTTP":
            chains.append(FilterChain(name, port, tuple((x.key, x.hostname) for x in on_port)))
        hostnames = [listener.hostname for listener in on_port]
        for listener in on_port:
            if listener.spec.protocol == "HTTPS" and listener.serving:
                own = listener.key, listener.hostname
                tls, foreign = listener_tls(gateway, listener), _foreign(own[1], hostnames)
                chains.append(FilterChain(f"{name}/{own[1]}", port, (own,), tls, foreign))
    return tuple(chains)


def _foreign(own: str, on_port: Sequence[str]) -> tuple[str, ...]:
    if len(on_port) <= _MAX_FOREIGN:
        return tuple(other for other in on_port if other != own)
    # The size of that would grow with the square, so `*` stands for all that it does not cover.
    within = (other for other in on_port if covers(own, other)) if own.startswith(ANY) else ()
    return tuple(other for other in dict.fromkeys((*within, ANY)) if other != own)


def client_certificate(view: View, gateway: Ref) -> str:
    """The name of the secret that the Gateway's proxies present to backends, if there is one."""
    state = view.derive(gateway_state, gateway)
    ref = state.client_certificate if state and state.accepted else None
    return _secret_name(ref) if ref else ""


def gateway_secret(view: View, gateway: Ref, name: str) -> KeyPair | bytes | None:
    """A key pair or a CA bundle. Only what this Gateway uses, with consent, has a name here."""
    match view.derive(_secrets, gateway).get(name):
        case Ref() as ref:
            pair = view.derive(key_pair, ref)
            return pair if isinstance(pair, KeyPair) else None
        case tuple() as refs:
            bundles = (view.derive(ca_bundle, ref) for ref in refs)
            return b"".join(bundle for bundle in bundles if isinstance(bundle, bytes))
    return None


def _secrets(view: View, gateway: Ref) -> dict[str, Ref | tuple[Ref, ...]]:
    """A Gateway's secrets by name: the Secret of a key pair, or the holders of a CA bundle."""
    state = view.derive(gateway_state, gateway)
    if state is None or not state.accepted:
        return {}
    serving = [listener for listener in state.all_listeners if listener.serving]
    pairs = (state.client_certificate, *(ref for x in serving for ref in x.certificates))
    return {
        **{_secret_name(ref): ref for ref in pairs if ref},
        **{_client_ca_name(gateway, x): x.client_cas for x in serving if x.client_cas},
    }


def listener_tls(gateway: Ref, listener: Listener) -> Tls:
    return Tls(
        tuple(_secret_name(ref) for ref in listener.certificates),
        _client_ca_name(gateway, listener) if listener.client_cas else "",
        listener.client_optional,
    )


def _secret_name(ref: Ref) -> str:
    return f"secret/{ref.path}"


def _client_ca_name(gateway: Ref, listener: Listener) -> str:
    return f"client-ca/{gateway.path}/{listener.spec.port}"
