package main

import (
	"context"
	"math/rand/v2"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	entryv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	logv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const logMethod = "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs"

// As zonewise's listeners sample: xds/model/results.py.
const (
	fullRate, busyOneIn = 25, 20
	flush               = 2 * time.Second
	entriesInBuffer     = 128
)

var busyMark = &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
	"zonewise.busy": must(structpb.NewStruct(map[string]any{"b": "1"})),
}}

// sendLogs ends at once with a server that takes no logs. As in Envoy, what is logged while the
// server does not read is dropped.
func (p *proxy) sendLogs(ctx context.Context) {
	stream, err := p.open(ctx, logMethod)
	if err != nil {
		return
	}
	identifier := &logv3.StreamAccessLogsMessage_Identifier{Node: p.node, LogName: "zonewise"}
	time.Sleep(rand.N(flush))
	for range time.Tick(flush) {
		for entries := p.logged(); len(entries) > 0; identifier = nil {
			count := min(len(entries), entriesInBuffer)
			logs := &logv3.StreamAccessLogsMessage_HTTPAccessLogEntries{LogEntry: entries[:count]}
			message := &logv3.StreamAccessLogsMessage{
				Identifier: identifier,
				LogEntries: &logv3.StreamAccessLogsMessage_HttpLogs{HttpLogs: logs},
			}
			if stream.SendMsg(must(message.MarshalVTStrict())) != nil {
				return
			}
			p.logEntries.Add(int64(count))
			entries = entries[count:]
		}
	}
}

// logged is the sample of one flush's requests, which has all that failed.
func (p *proxy) logged() (entries []*entryv3.HTTPAccessLogEntry) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	sick := p.sick.Load().(string)
	unmarked := fullRate / (p.rate * float64(len(p.busy)))
	for name, assignment := range p.busy {
		for _, t := range assignment.targets {
			for range poisson(p.rate * flush.Seconds() * t.share) {
				busy, failed := rand.Float64() > unmarked, t.is(sick) && rand.N(2) == 0
				if !busy || failed || rand.N(busyOneIn) == 0 {
					entries = append(entries, entry(name, t.pod, busy, failed))
				}
			}
		}
	}
	return entries
}

func entry(cluster string, pod *corev3.Address, busy, failed bool) *entryv3.HTTPAccessLogEntry {
	took, status := durationpb.New(20*time.Millisecond), uint32(200)
	common := &entryv3.AccessLogCommon{
		DownstreamRemoteAddress: pod, DownstreamDirectRemoteAddress: pod, DownstreamLocalAddress: pod,
		UpstreamRemoteAddress: pod, UpstreamLocalAddress: pod,
		StartTime: timestamppb.Now(), Duration: took, TimeToLastRxByte: took,
		TimeToFirstUpstreamTxByte: took, TimeToLastUpstreamTxByte: took,
		TimeToFirstUpstreamRxByte: took, TimeToLastUpstreamRxByte: took,
		TimeToFirstDownstreamTxByte: took, TimeToLastDownstreamTxByte: took,
		UpstreamCluster: cluster, RouteName: cluster, CustomTags: map[string]string{"c": cluster},
		UpstreamRequestAttemptCount: 1, UpstreamWireBytesSent: 500, UpstreamWireBytesReceived: 4000,
		StreamId: requestID, AccessLogType: entryv3.AccessLogType_DownstreamEnd,
	}
	if busy {
		common.Metadata = busyMark
	}
	if failed {
		status = 503
	}
	return &entryv3.HTTPAccessLogEntry{
		CommonProperties: common,
		Request: &entryv3.HTTPRequestProperties{
			Scheme: "http", Authority: "shop.example.test", Path: "/products/1234?colour=blue",
			UserAgent: "Mozilla/5.0 (X11; Linux x86_64)", RequestId: requestID,
		},
		Response: &entryv3.HTTPResponseProperties{
			ResponseCode: wrapperspb.UInt32(status), ResponseCodeDetails: "via_upstream", ResponseBodyBytes: 3800,
		},
	}
}

const requestID = "00000000-0000-4000-8000-000000000000"
