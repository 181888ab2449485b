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

// What one request adds to each metric that zonewise's clusters ask for.
var perRequest = map[string]float64{
	"named_metrics.ms":    20,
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
			report := slices.Concat(node, must(p.report(since).MarshalVTStrict()))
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

func (p *proxy) report(since map[string]time.Time) *loadv3.LoadStatsRequest {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	report, now, sick := &loadv3.LoadStatsRequest{}, time.Now(), p.sickZone.Load()
	for name, start := range since {
		period := now.Sub(start)
		since[name] = now
		cluster := &endpointv3.ClusterStats{ClusterName: name, LoadReportInterval: durationpb.New(period)}
		report.ClusterStats = append(report.ClusterStats, cluster)
		if p.busy[name] == nil {
			continue
		}
		for _, t := range p.busy[name].targets {
			if issued := poisson(p.rate * period.Seconds() * t.share); issued > 0 {
				stats := localityStats(t, issued, t.locality.GetZone() == sick)
				cluster.UpstreamLocalityStats = append(cluster.UpstreamLocalityStats, stats)
			}
		}
	}
	return report
}

func localityStats(t target, issued uint64, sick bool) *endpointv3.UpstreamLocalityStats {
	stats := &endpointv3.UpstreamLocalityStats{Locality: t.locality, TotalIssuedRequests: issued}
	if sick {
		stats.TotalErrorRequests = (issued + rand.Uint64N(2)) / 2
	}
	stats.TotalSuccessfulRequests = issued - stats.TotalErrorRequests
	for name, value := range perRequest {
		stats.LoadMetricStats = append(stats.LoadMetricStats, &endpointv3.EndpointLoadMetricStats{
			MetricName: name, NumRequestsFinishedWithMetric: issued, TotalMetricValue: value * float64(issued),
		})
	}
	return stats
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
