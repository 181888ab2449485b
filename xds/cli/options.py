"""The options that several commands share, and loading the objects that they name."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.load.zone_drains import ZoneDrains
from xds.model.policy import AutoDrainMode, Mode
from xds.model.problem import Problem
from xds.model.settings import Settings
from xds.sources.files import Catalog
from xds.sources.kubernetes.errors import ClusterError
from xds.sources.kubernetes.scope import Scope
from xds.translate.optional_kinds import OPTIONAL_KINDS


def option(flag: str, help: str, *aliases: str, **details: Any) -> Any:
    """An option that the variable ZONEWISE_<FLAG> can also set."""
    variable = "ZONEWISE_" + flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(*aliases, flag, help=help, envvar=variable, **details)


def _path(text: str) -> Path:
    """An unset shell variable must not mean the working directory."""
    if not text:
        raise typer.BadParameter("the path is empty")
    return Path(text)


def _split_at(separator: str, convert: Callable[[str], object]) -> Callable[..., object]:
    """A variable's values are split at blanks, but paths and selectors can hold blanks."""

    def split(context: typer.Context, option: typer.CallbackParam, values: object) -> object:
        source = context.get_parameter_source(str(option.name))
        if not source or source.name != "ENVIRONMENT":
            return values
        pieces = map(str.strip, os.environ[str(option.envvar)].split(separator))
        return [convert(piece) for piece in pieces if piece]

    return split


class DefaultMode(StrEnum):
    PREFER_ZONE = Mode.PREFER_ZONE
    BALANCED = Mode.BALANCED
    DISABLED = Mode.DISABLED


@dataclass(frozen=True)
class Inputs:
    """Where objects come from, and the flags that change what they mean."""

    files: Annotated[
        list[Path] | None,
        option(
            "--file",
            "A file or a directory of manifests. Repeatable.",
            "-f",
            metavar="PATH",
            parser=_path,
            callback=_split_at(":", Path),
        ),
    ] = None
    kubernetes: Annotated[bool, option("--kubernetes", "Read a live cluster.")] = False
    kubeconfig: Annotated[
        Path | None,
        option("--kubeconfig", "Default: the pod's own account, else kubectl's.", metavar="FILE"),
    ] = None
    selectors: Annotated[
        list[str] | None,
        option(
            "--selector",
            "Read only the routes, Services and slices with these labels, or only those of"
            " one kind. Repeatable; in the variable, separated by semicolons.",
            metavar="[KIND:]SELECTOR",
            callback=_split_at(";", str),
        ),
    ] = None
    namespaces: Annotated[
        list[str] | None,
        option("--namespace", "Read only this namespace. Repeatable.", metavar="NS"),
    ] = None
    default_mode: Annotated[
        DefaultMode, option("--default-mode", "The mode where no policy or Service sets one.")
    ] = DefaultMode.PREFER_ZONE
    min_endpoints: Annotated[
        int, option("--min-endpoints", "Widen a zone with fewer ready endpoints.", min=1)
    ] = 1
    gateway_classes: Annotated[
        list[str] | None,
        option(
            "--gateway-class", "Serve this class. Repeatable. Default: zonewise.", metavar="NAME"
        ),
    ] = None
    sub_zone_label: Annotated[
        str, option("--sub-zone-label", "The Node label that names a sub-zone.", metavar="LABEL")
    ] = ""
    enable_backends: Annotated[
        bool, option("--enable-backends", "Serve Backend resources from a cluster.")
    ] = False
    allow_local_backends: Annotated[
        bool,
        option("--allow-local-backends", "Let them name loopback, link-local and socket targets."),
    ] = False
    auto_drain: Annotated[
        AutoDrainMode,
        option(
            "--auto-drain", "Move traffic off pods that fail or are slow, unless a policy says."
        ),
    ] = AutoDrainMode.ENABLED
    enable_kinds: Annotated[
        list[str] | None,
        option(
            "--enable-kind",
            f"Of {', '.join(OPTIONAL_KINDS)}, serve only this kind from a cluster, or none. "
            "Repeatable. All by default.",
            metavar="KIND",
        ),
    ] = None
    same_zones: Annotated[
        list[str] | None,
        option(
            "--same-zones",
            "The zones of this source cluster of ServiceImports are ours of the same name."
            " Or one of them is ours of another name. Repeatable.",
            metavar="CLUSTER[/ZONE=OURS]",
        ),
    ] = None
    root_namespaces: Annotated[
        list[str] | None,
        option(
            "--root-namespace",
            "Istio's and kgateway's policies here apply to every namespace. Repeatable."
            " Default: istio-system and kgateway-system.",
            metavar="NS",
        ),
    ] = None
    envoy_gateway: Annotated[
        str,
        option(
            "--envoy-gateway",
            "Route the Services that opt in for the Envoy Gateway in this namespace.",
            metavar="NS",
        ),
    ] = ""

    @property
    def given(self) -> bool:
        return bool(self.files or self.kubernetes)

    def check(self) -> None:
        if not self.given:
            raise typer.BadParameter("give -f PATH or --kubernetes")
        if self.kubeconfig and not self.kubernetes:
            raise typer.BadParameter("--kubeconfig needs --kubernetes")
        if self.envoy_gateway and not self.kubernetes:
            raise typer.BadParameter("--envoy-gateway needs --kubernetes")

    def file_scope(self) -> Scope:
        """Files that are given beside a cluster are read whole."""
        return Scope() if self.kubernetes else self.scope()

    def scope(self) -> Scope:
        try:
            namespaces, roots = self.namespaces or (), self.root_namespaces or ()
            return Scope.parse(self.selectors or (), namespaces, roots, self.envoy_gateway)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    def settings(self) -> Settings:
        return Settings(
            default_mode=Mode(self.default_mode),
            min_endpoints=self.min_endpoints,
            gateway_classes=frozenset(self.gateway_classes or Settings().gateway_classes),
            sub_zone_label=self.sub_zone_label,
            live_cluster=self.kubernetes,
            service_filter=self.scope().service_filter,
            enable_backends=self.enable_backends,
            allow_local_backends=self.allow_local_backends,
            auto_drain=self.auto_drain,
            envoy_gateway=self.envoy_gateway,
            root_namespaces=self.scope().root_namespaces,
            enabled_kinds=frozenset(
                k for name in self.enable_kinds or ["all"] for k in _kinds(name)
            ),
            same_zones=tuple(map(_same_zones, self.same_zones or ())),
        )


def _kinds(name: str) -> list[str]:
    kinds = [kind for kind in OPTIONAL_KINDS if name.lower() in (kind.lower(), "all")]
    if not kinds and name.lower() != "none":
        message = f"{name!r} is not one of {', '.join(OPTIONAL_KINDS)}, all and none"
        raise typer.BadParameter(message, param_hint="--enable-kind")
    return kinds


def _same_zones(typed: str) -> tuple[str, str]:
    if not re.fullmatch(r"[-\w.]+(/[-\w.]+=[-\w.]+)?", typed):
        message = f"{typed!r} is neither CLUSTER nor CLUSTER/ZONE=OURS"
        raise typer.BadParameter(message, param_hint="--same-zones")
    theirs, _, ours = typed.partition("=")
    return theirs, ours


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads each parameter that is a dataclass, such as Inputs, into an option for each field."""
    own = signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    spread.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in parameters}
    return spread


@dataclass(frozen=True)
class Loaded:
    graph: Graph
    problems: Sequence[Problem]  # of reading the objects, not of what they say together
    # Adds the file and the line to problems that name an object and a field.
    located: Callable[[Sequence[Problem]], Sequence[Problem]]


def load(inputs: Inputs, settings: Settings | None = None) -> Loaded:
    """Reads the objects once. `settings` take the place of those that the flags give."""
    inputs.check()
    catalog = Catalog.of(inputs.files or (), inputs.file_scope(), not inputs.kubernetes)
    changes, problems = _read_cluster(inputs) if inputs.kubernetes else ([], [])
    changes += catalog.changes()  # files win, as in `serve`
    graph = Graph(settings or inputs.settings(), changes)
    graph.apply(ZoneDrains(graph).advance(time.time()))
    return Loaded(graph, [*problems, *catalog.problems()], catalog.located)


def _read_cluster(inputs: Inputs) -> tuple[list[Change], list[Problem]]:
    from xds.sources.kubernetes.read import read_cluster

    try:
        return read_cluster(inputs.kubeconfig, inputs.scope())
    except ClusterError as error:
        fail(str(error))


def fail(message: str) -> NoReturn:
    """Ends the command for a problem in the input."""
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(1)
