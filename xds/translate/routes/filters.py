"""The filters of a rule or of a backendRef."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from xds.kube.gateway import ObjectRef
from xds.kube.route import (
    BackendObjectRef,
    CorsFilter,
    Filter,
    Header,
    HeaderModifier,
    PathModifier,
    RequestMirror,
    RequestRedirect,
    UrlRewrite,
)
from xds.model.route import Cors, Filters, HeaderEdits, Mirror, PathEdit, Redirect, Rewrite
from xds.model.upstream import Upstream
from xds.translate import syntax
from xds.translate.conditions import RESOLVED_REFS, InvalidField

T = TypeVar("T")

# Gives the upstream of a mirror's backendRef, or None once it has reported why there is none.
MirrorResolver = Callable[[str, BackendObjectRef], Upstream | None]
# Raises InvalidField unless the rule may be served without an ExtensionRef filter.
ExtensionCheck = Callable[[str, ObjectRef | None], None]

GRPC_FILTERS = ("RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror")
HTTP_FILTERS = (*GRPC_FILTERS, "RequestRedirect", "URLRewrite", "CORS")

_ORIGIN = re.compile(r"\*|https?://(\*|(\*\.)?[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*)(:[0-9]{1,5})?")


def read_filters(
    field: str,
    specs: Sequence[Filter],
    known: Sequence[str],
    resolve: MirrorResolver,
    check_extension: ExtensionCheck,
) -> Filters:
    types = [spec.type for spec in specs]
    if "RequestRedirect" in types and "URLRewrite" in types:
        message = "RequestRedirect and URLRewrite exclude each other"
        raise InvalidField(field, message, reason="IncompatibleFilters")
    filters = Filters()
    for index, spec in enumerate(specs):
        at = f"{field}[{index}]"
        if spec.type == "ExtensionRef":
            check_extension(at, spec.extension_ref)
            continue
        if spec.type == "ExtensionRef":
            raise InvalidField(
                at, "no kind of ExtensionRef is supported", RESOLVED_REFS, "InvalidKind"
            )
        syntax.choice(f"{at}.type", spec.type, known)
        if spec.type != "RequestMirror" and spec.type in types[:index]:
            raise InvalidField(at, f"{spec.type} cannot be repeated", reason="IncompatibleFilters")
        filters = filters.then(_filter(at, spec, resolve))
    return filters


def _filter(at: str, spec: Filter, resolve: MirrorResolver) -> Filters:
    def part(name: str, value: T | None) -> tuple[str, T]:
        if value is None:
            raise InvalidField(f"{at}.{name}", f"a filter of type {spec.type} needs it")
        return f"{at}.{name}", value

    match spec.type:
        case "RequestHeaderModifier":
            edits = _headers(*part("requestHeaderModifier", spec.request_header_modifier))
            return Filters(request=edits)
        case "ResponseHeaderModifier":
            edits = _headers(*part("responseHeaderModifier", spec.response_header_modifier))
            return Filters(response=edits)
        case "RequestRedirect":
            return Filters(redirect=_redirect(*part("requestRedirect", spec.request_redirect)))
        case "URLRewrite":
            return Filters(rewrite=_rewrite(*part("urlRewrite", spec.url_rewrite)))
        case "RequestMirror":
            return Filters(mirrors=_mirror(*part("requestMirror", spec.request_mirror), resolve))
        case _:
            return Filters(cors=_cors(*part("cors", spec.cors)))


def _headers(field: str, spec: HeaderModifier) -> HeaderEdits:
    def name(at: str, value: str) -> str:
        if value.lower() == "host":
            raise InvalidField(at, "Host can only be changed by a URLRewrite filter")
        return syntax.token(at, value).lower()

    def pairs(at: str, headers: Sequence[Header]) -> tuple[tuple[str, str], ...]:
        found: dict[str, str] = {}  # only the first entry of a name counts
        for index, header in enumerate(headers):
            value = syntax.plain_text(f"{at}[{index}].value", header.value)
            found.setdefault(name(f"{at}[{index}].name", header.name), value)
        return tuple(found.items())

    return HeaderEdits(
        tuple(name(f"{field}.remove[{index}]", value) for index, value in enumerate(spec.remove)),
        pairs(f"{field}.set", spec.set),
        pairs(f"{field}.add", spec.add),
    )


def _redirect(field: str, spec: RequestRedirect) -> Redirect:
    syntax.choice(f"{field}.statusCode", spec.status_code, (301, 302, 303, 307, 308))
    if spec.scheme:
        syntax.choice(f"{field}.scheme", spec.scheme, ("http", "https"))
    target = _rewrite(field, spec)
    return Redirect(spec.status_code, spec.scheme, target.hostname, spec.port, target.path)


def _rewrite(field: str, spec: UrlRewrite | RequestRedirect) -> Rewrite:
    return Rewrite(
        spec.hostname and syntax.hostname(f"{field}.hostname", spec.hostname),
        _path(f"{field}.path", spec.path) if spec.path else None,
    )


def _path(field: str, spec: PathModifier) -> PathEdit:
    syntax.choice(f"{field}.type", spec.type, ("ReplaceFullPath", "ReplacePrefixMatch"))
    whole = spec.type == "ReplaceFullPath"
    field += ".replaceFullPath" if whole else ".replacePrefixMatch"
    value = spec.replace_full_path if whole else spec.replace_prefix_match
    if value is None:
        raise InvalidField(field, f"type {spec.type} needs it")
    value = syntax.path(field, value or "/")
    return PathEdit(value if whole else value.rstrip("/"), whole)


def _mirror(field: str, spec: RequestMirror, resolve: MirrorResolver) -> tuple[Mirror, ...]:
    if spec.fraction and spec.percent is not None:
        raise InvalidField(field, "percent and fraction exclude each other")
    share = 1.0 if spec.percent is None else spec.percent / 100
    if spec.fraction:
        share = spec.fraction.numerator / spec.fraction.denominator
        if share > 1:
            raise InvalidField(f"{field}.fraction", "the numerator is greater than the denominator")
    upstream = resolve(f"{field}.backendRef", spec.backend_ref)
    return (Mirror(upstream, share),) if upstream and share else ()


def _cors(field: str, spec: CorsFilter) -> Cors:
    def tokens(name: str, values: Sequence[str]) -> tuple[str, ...]:
        return tuple(syntax.token(f"{field}.{name}[{i}]", value) for i, value in enumerate(values))

    for index, origin in enumerate(spec.allow_origins):
        if not _ORIGIN.fullmatch(origin):
            message = f"{origin!r} is neither * nor of the form scheme://host[:port]"
            raise InvalidField(f"{field}.allowOrigins[{index}]", message)
    return Cors(
        spec.allow_origins,
        tokens("allowMethods", spec.allow_methods),
        tokens("allowHeaders", spec.allow_headers),
        tokens("exposeHeaders", spec.expose_headers),
        spec.allow_credentials,
        spec.max_age,
    )
