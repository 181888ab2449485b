package main

import (
	"hash/crc32"
	"log"
	"sync"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	clusters    = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	assignments = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	listeners   = "type.googleapis.com/envoy.config.listener.v3.Listener"
	routes      = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
)

// A resource is what a proxy needs to know of one version of one. All proxies share it.
type resource struct {
	once          sync.Once
	name, version string
	body          []byte
	needs         []string // the assignment of a cluster, or the routes of a listener
	routes        int
	targets       []target // of an assignment: the pods of its first priority, by locality
	busy          bool
}

type target struct {
	locality *corev3.Locality
	share    float64
	pod      *corev3.Address
}

type resourceKey struct{ kind, name, version string }

// resource takes an encoded Resource of a delta response.
func (f *fleet) resource(kind string, encoded []byte) *resource {
	key := resourceKey{kind: kind}
	eachField(encoded, func(number protowire.Number, content []byte) {
		switch number {
		case 1:
			key.version = string(content)
		case 3:
			key.name = string(content)
		}
	})
	known, ok := f.resources.Load(key)
	if !ok {
		known, _ = f.resources.LoadOrStore(key, &resource{name: key.name, version: key.version})
	}
	r := known.(*resource)
	r.once.Do(func() {
		r.body = decode(encoded, &discoveryv3.Resource{}).GetResource().GetValue()
		r.busy = float64(crc32.ChecksumIEEE([]byte(r.name))%1000) < 1000*f.busy
		r.read(kind)
	})
	return r
}

func (r *resource) read(kind string) {
	switch kind {
	case clusters:
		cluster := decode(r.body, &clusterv3.Cluster{})
		if name := cluster.GetEdsClusterConfig().GetServiceName(); name != "" {
			r.needs = []string{name}
		} else if cluster.GetType() == clusterv3.Cluster_EDS {
			r.needs = []string{r.name}
		}
	case assignments:
		total := 0.0
		for _, group := range decode(r.body, &endpointv3.ClusterLoadAssignment{}).Endpoints {
			if group.Priority == 0 && len(group.LbEndpoints) > 0 {
				weight := float64(max(1, group.GetLoadBalancingWeight().GetValue()))
				total += weight
				sum := 0.0
				for _, member := range group.LbEndpoints {
					sum += weightOf(member)
				}
				for _, member := range group.LbEndpoints {
					share := weight * weightOf(member) / sum
					r.targets = append(r.targets, target{group.Locality, share, member.GetEndpoint().GetAddress()})
				}
			}
		}
		for i := range r.targets {
			r.targets[i].share /= total
		}
	case listeners:
		listener := decode(r.body, &listenerv3.Listener{})
		for _, chain := range append(listener.FilterChains, listener.DefaultFilterChain) {
			for _, filter := range chain.GetFilters() {
				manager := &managerv3.HttpConnectionManager{}
				if filter.GetTypedConfig().UnmarshalTo(manager) == nil && manager.GetRds() != nil {
					r.needs = append(r.needs, manager.GetRds().RouteConfigName)
				}
			}
		}
	case routes:
		for _, host := range decode(r.body, &routev3.RouteConfiguration{}).VirtualHosts {
			for _, route := range host.Routes {
				if route.GetRoute() != nil {
					r.routes++
				}
			}
		}
	}
}

func weightOf(member *endpointv3.LbEndpoint) float64 {
	return float64(max(1, member.GetLoadBalancingWeight().GetValue()))
}

func decode[M proto.Message](data []byte, message M) M {
	check(proto.Unmarshal(data, message))
	return message
}

// eachField visits the strings and messages of a message, without copying them.
func eachField(message []byte, visit func(protowire.Number, []byte)) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			log.Fatal("a response is damaged: ", protowire.ParseError(size))
		}
		if kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			visit(number, content)
		}
		message = message[size:]
	}
}
