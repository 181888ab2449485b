package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

const adsMethod = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources"

type proxy struct {
	*fleet
	node *corev3.Node
	conn *grpc.ClientConn

	mutex sync.Mutex                      // guards held and busy against the load reports
	held  map[string]map[string]*resource // by type and name
	busy  map[string]*resource            // the assignments that have traffic

	asked        map[string]map[string]bool // by type and name, on this stream
	isConfigured bool
	met          *expectation
}

// extensions is the bulk of an Envoy's Node: about 60 KB that list what it was built with.
var extensions = func() (all []*corev3.Extension) {
	for i := range 440 {
		name := fmt.Sprintf("filters.http.extension_number_%03d", i)
		all = append(all, &corev3.Extension{
			Name:     "envoy." + name,
			Category: "envoy.filters.http",
			TypeUrls: []string{"envoy.extensions." + name + ".v3.ExtensionConfig"},
		})
	}
	return all
}()

func newProxy(f *fleet, serial int) *proxy {
	// It tries often, so that the time to configure it is the server's and not its backoff's.
	retry := backoff.Config{BaseDelay: time.Second / 4, Multiplier: 1, Jitter: 0.5, MaxDelay: time.Second / 4}
	place, metadata := serial, map[string]any{}
	if f.nodes > 0 {
		place %= f.nodes
		metadata["node_name"] = fmt.Sprintf("n%d", place)
	}
	return &proxy{
		fleet: f,
		node: &corev3.Node{
			Id:            fmt.Sprintf("proxy-%05d", serial),
			Cluster:       f.gateway,
			Locality:      &corev3.Locality{Region: "region-1", Zone: zones[place%len(zones)]},
			Metadata:      must(structpb.NewStruct(metadata)),
			UserAgentName: "envoy",
			Extensions:    extensions,
			ClientFeatures: []string{
				"envoy.lrs.supports_send_all_clusters",
			},
		},
		conn: must(grpc.NewClient("passthrough:///"+f.server,
			grpc.WithTransportCredentials(credentials.NewTLS(f.tls)),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: time.Minute}),
			grpc.WithStaticStreamWindowSize(16<<20), grpc.WithStaticConnWindowSize(24<<20), // Envoy's
			grpc.WithDefaultCallOptions(
				grpc.ForceCodecV2(raw{}), grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(1<<30)),
		)),
		held: map[string]map[string]*resource{clusters: {}, assignments: {}, listeners: {}, routes: {}},
		busy: map[string]*resource{},
	}
}

func (p *proxy) run() {
	for {
		err := p.converse()
		if p.lostStreams.Add(1) == 1 {
			log.Printf("%s lost its stream: %v", p.node.Id, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (p *proxy) open(ctx context.Context, method string) (grpc.ClientStream, error) {
	return p.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
}

// converse asks in Envoy's order: clusters, their assignments, then listeners and their routes.
func (p *proxy) converse() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := p.open(ctx, adsMethod)
	if err != nil {
		return err
	}
	// A failure to send shows at the next receive.
	send := func(r *discoveryv3.DeltaDiscoveryRequest) { stream.SendMsg(must(r.MarshalVTStrict())) }
	p.asked = map[string]map[string]bool{assignments: {}, routes: {}}
	send(&discoveryv3.DeltaDiscoveryRequest{Node: p.node, TypeUrl: clusters})
	for listening := false; ; {
		var kind, nonce string
		var got []*resource
		var removed []string
		if err := stream.RecvMsg(func(message []byte) { kind, nonce, got, removed = p.parse(message) }); err != nil {
			return err
		}
		p.responses.Add(1)
		p.keep(kind, got, removed)
		if next, ok := map[string]string{clusters: assignments, listeners: routes}[kind]; ok {
			if names := p.newlyNeeded(next, got); len(names) > 0 {
				send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: next, ResourceNamesSubscribe: names})
			}
		}
		send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: kind, ResponseNonce: nonce})
		if !listening && len(p.held[assignments]) >= len(p.asked[assignments]) {
			listening = true
			send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: listeners})
			go p.reportLoad(ctx) // as Envoy does once its clusters are warm
			go p.sendLogs(ctx)
		}
		p.note(got)
	}
}

func (p *proxy) parse(message []byte) (kind, nonce string, got []*resource, removed []string) {
	var encoded [][]byte
	eachField(message, func(number protowire.Number, content []byte) {
		switch number {
		case 2:
			encoded = append(encoded, content)
		case 4:
			kind = string(content)
		case 5:
			nonce = string(content)
		case 6:
			removed = append(removed, string(content))
		}
	})
	for _, each := range encoded {
		got = append(got, p.resource(kind, each))
	}
	return
}

func (p *proxy) keep(kind string, got []*resource, removed []string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, r := range got {
		if p.held[kind][r.name] = r; kind == assignments && r.busy {
			p.busy[r.name] = r
		}
	}
	for _, name := range removed {
		delete(p.held[kind], name)
	}
}

func (p *proxy) newlyNeeded(kind string, got []*resource) (names []string) {
	for _, r := range got {
		for _, name := range r.needs {
			if !p.asked[kind][name] {
				p.asked[kind][name], names = true, append(names, name)
			}
		}
	}
	return names
}

// note tells the fleet what this proxy has just acknowledged.
func (p *proxy) note(got []*resource) {
	if !p.isConfigured && p.hasEverything() {
		p.isConfigured = true
		p.configured.Done()
	}
	e := p.expected.Load()
	for _, r := range got {
		if e == nil || e == p.met {
			return
		}
		found, known := e.found.Load(r)
		if !known {
			found = bytes.Contains(r.body, e.text)
			e.found.Store(r, found)
		}
		if found.(bool) {
			p.met = e
			e.waiting.Done()
		}
	}
}

func (p *proxy) hasEverything() bool {
	forwarding, backends := 0, 0
	for _, r := range p.held[routes] {
		forwarding += r.routes
	}
	if forwarding < p.routes {
		return false
	}
	for _, r := range p.held[assignments] {
		backends += min(1, len(r.targets))
	}
	return backends >= p.routes
}

// raw sends bytes as they are, and lends a received message to a function.
type raw struct{}

func (raw) Name() string { return "proto" }

func (raw) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (raw) Unmarshal(data mem.BufferSlice, v any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	if use, ok := v.(func([]byte)); ok {
		use(buffer.ReadOnlyData())
		return nil
	}
	return proto.Unmarshal(buffer.ReadOnlyData(), v.(proto.Message))
}
