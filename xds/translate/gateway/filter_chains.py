"""A Gateway's listeners as proxies serve them, and the secrets that those may be sent."""

from xds.graph.view import View
from xds.model.listener import FilterChain, KeyPair, Tls
from xds.model.ref import Ref
from xds.translate.gateway.certificates import ca_bundle, key_pair
from xds.translate.gateway.gateways import Listener, gateway_state


def filter_chains(view: View, gateway: Ref) -> tuple[FilterChain, ...]:
    """Named and ordered by port and hostname, so that renaming a listener drains nothing."""
    accepted = _accepted(view, gateway)
    chains = []
    for port in sorted({listener.spec.port for listener in accepted}):
        name = f"{gateway.path}/{port}"
        on_port = [listener for listener in accepted if listener.spec.port == port]
        if on_port[0].spec.protocol == "HTTP":
            chains.append(
                FilterChain(name, port, tuple((x.spec.name, x.hostname) for x in on_port))
            )
            continue
        for listener in on_port:
            if listener.serving:
                own = listener.spec.name, listener.hostname
                foreign = tuple(other.hostname for other in on_port if other is not listener)
                tls = _tls(gateway, listener)
                chains.append(
                    FilterChain(f"{name}/{listener.hostname}", port, (own,), tls, foreign)
                )
    return tuple(chains)


def client_certificate(view: View, gateway: Ref) -> str:
    """The name of the secret that the Gateway's proxies present to backends, if there is one."""
    state = view.derive(gateway_state, gateway)
    ref = state.client_certificate if state and state.accepted else None
    return _secret_name(ref) if ref else ""


def gateway_secret(view: View, gateway: Ref, name: str) -> KeyPair | bytes | None:
    """A key pair or a CA bundle. Only what this Gateway uses, with consent, has a name here."""
    state = view.derive(gateway_state, gateway)
    if state is None or not state.accepted:
        return None
    serving = [listener for listener in state.listeners if listener.serving]
    for ref in (state.client_certificate, *(r for x in serving for r in x.certificates)):
        if ref and _secret_name(ref) == name:
            pair = view.derive(key_pair, ref)
            return pair if isinstance(pair, KeyPair) else None
    for listener in serving:
        if listener.client_cas and _client_ca_name(gateway, listener) == name:
            bundles = (view.derive(ca_bundle, ref) for ref in listener.client_cas)
            return b"".join(bundle for bundle in bundles if isinstance(bundle, bytes))
    return None


def _accepted(view: View, gateway: Ref) -> list[Listener]:
    state = view.derive(gateway_state, gateway)
    listeners = state.listeners if state and state.accepted else ()
    return sorted((x for x in listeners if x.accepted), key=lambda listener: listener.hostname)


def _tls(gateway: Ref, listener: Listener) -> Tls:
    return Tls(
        tuple(_secret_name(ref) for ref in listener.certificates),
        _client_ca_name(gateway, listener) if listener.client_cas else "",
        listener.client_optional,
    )


def _secret_name(ref: Ref) -> str:
    return f"secret/{ref.path}"


def _client_ca_name(gateway: Ref, listener: Listener) -> str:
    return f"client-ca/{gateway.path}/{listener.spec.port}"
