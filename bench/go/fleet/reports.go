package main

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

const lrsMethod = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"

// What one request adds to each other metric that zonewise's clusters ask for.
var perRequest = map[string]float64{
	"named_metrics.tx":    500,
	"named_metrics.rx":    4000,
	"named_metrics.tries": 1,
}

// reportLoad ends at once with a server that takes no reports. As in Envoy, each response starts
// a new period, every report repeats the Node, and an idle cluster has an entry with no locality.
func (p *proxy) reportLoad(ctx context.Context) {
	stream, err := p.open(ctx, lrsMethod)
	if err != nil {
		return
	}
	node := must((&loadv3.LoadStatsRequest{Node: p.node}).MarshalVTStrict())
	stream.SendMsg(node)
	orders := make(chan *loadv3.LoadStatsResponse)
	go func() {
		defer close(orders)
		for order := new(loadv3.LoadStatsResponse); stream.RecvMsg(order) == nil; order = new(loadv3.LoadStatsResponse) {
			orders <- order
		}
	}()
	var order *loadv3.LoadStatsResponse
	var due <-chan time.Time
	since := map[string]time.Time{} // by cluster; one that stays asked for keeps its counts
	for {
		select {
		case order = <-orders:
			if order == nil {
				return
			}
			before := since
			since = map[string]time.Time{}
			for _, name := range p.askedFor(order) {
				if since[name] = before[name]; since[name].IsZero() {
					since[name] = time.Now()
				}
			}
		case <-due:
			report := slices.Concat(node, must(p.report(since, order.ReportEndpointGranularity).MarshalVTStrict()))
			stream.SendMsg(report)
			p.reports.Add(1)
			p.reportBytes.Add(int64(len(report)))
		}
		due = time.After(order.LoadReportingInterval.AsDuration())
	}
}

func (p *proxy) askedFor(order *loadv3.LoadStatsResponse) []string {
	if !order.SendAllClusters {
		return order.Clusters
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Collect(maps.Keys(p.held[clusters]))
}

func (p *proxy) report(since map[string]time.Time, byPod bool) *loadv3.LoadStatsRequest {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	report, now, sick := &loadv3.LoadStatsRequest{}, time.Now(), p.sick.Load().(string)
	for name, start := range since {
		period := now.Sub(start)
		since[name] = now
		cluster := &endpointv3.ClusterStats{ClusterName: name, LoadReportInterval: durationpb.New(period)}
		report.ClusterStats = append(report.ClusterStats, cluster)
		if p.busy[name] == nil {
			continue
		}
		var stats *endpointv3.UpstreamLocalityStats
		for _, t := range p.busy[name].targets {
			issued := poisson(p.rate * period.Seconds() * t.share)
			if issued == 0 {
				continue
			}
			if stats == nil || stats.Locality != t.locality {
				stats = &endpointv3.UpstreamLocalityStats{Locality: t.locality}
				cluster.UpstreamLocalityStats = append(cluster.UpstreamLocalityStats, stats)
			}
			pod := podStats(t, issued, t.is(sick))
			stats.TotalIssuedRequests += issued
			stats.TotalErrorRequests += pod.TotalErrorRequests
			stats.TotalSuccessfulRequests += pod.TotalSuccessfulRequests
			if byPod {
				stats.UpstreamEndpointStats = append(stats.UpstreamEndpointStats, pod)
			}
		}
		for _, stats := range cluster.UpstreamLocalityStats {
			stats.LoadMetricStats = metrics(stats.TotalIssuedRequests, stats.TotalErrorRequests)
		}
	}
	return report
}

// is says whether the pod has this address, or is in the zone of this name.
func (t target) is(name string) bool {
	return name != "" && (t.locality.GetZone() == name || t.pod.GetSocketAddress().GetAddress() == name)
}

func podStats(t target, issued uint64, sick bool) *endpointv3.UpstreamEndpointStats {
	stats := &endpointv3.UpstreamEndpointStats{Address: t.pod, TotalIssuedRequests: issued}
	if sick {
		stats.TotalErrorRequests = (issued + rand.Uint64N(2)) / 2
	}
	stats.TotalSuccessfulRequests = issued - stats.TotalErrorRequests
	stats.LoadMetricStats = metrics(issued, stats.TotalErrorRequests)
	return stats
}

func metrics(issued, errors uint64) (all []*endpointv3.EndpointLoadMetricStats) {
	add := func(name string, count uint64, each float64) {
		if count > 0 {
			all = append(all, &endpointv3.EndpointLoadMetricStats{
				MetricName: name, NumRequestsFinishedWithMetric: count, TotalMetricValue: each * float64(count),
			})
		}
	}
	add("named_metrics.ms200", issued-errors, 20)
	add("named_metrics.ms503", errors, 1)
	for name, value := range perRequest {
		add(name, issued, value)
	}
	return all
}

// poisson is how many requests come in a period in which `mean` are expected.
func poisson(mean float64) (count uint64) {
	if mean > 20 {
		return uint64(max(0, math.Round(mean+rand.NormFloat64()*math.Sqrt(mean))))
	}
	for t := rand.ExpFloat64(); t < mean; t += rand.ExpFloat64() {
		count++
	}
	return count
}
