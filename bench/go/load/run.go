package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"
)

// A sample is one repetition of a scene. Times are in seconds and memory in MiB.
type sample map[string]float64

// A run is one server at one size. After its first failure, every step returns at once.
type run struct {
	options
	ctx      context.Context
	fail     context.CancelCauseFunc
	cluster  *cluster
	api      *api
	ledger   *ledger
	fleet    *fleet
	server   *server
	scene    string
	edited   int
	zoneDown bool

	encodings float64 // as last scraped
}

func (r *run) ok() bool { return r.ctx.Err() == nil }

// publish sends edits down the watch, and returns when it did so.
func (r *run) publish(edits ...edit) time.Time {
	lines := r.api.encode(r.cluster, edits)
	sent := r.ledger.record(r.cluster, edits)
	select {
	case r.api.events <- lines:
	case <-r.ctx.Done():
	}
	return sent
}

// nextEdit replaces a pod of each Service in turn, or always of the large one if there is one.
func (r *run) nextEdit() edit {
	if r.largeService > 0 {
		return r.cluster.replacePod(0)
	}
	r.edited++
	return r.cluster.replacePod(r.edited % r.services)
}

func (r *run) inTime(step func()) {
	late := tooLarge{fmt.Errorf("not in sync after %.0f s", r.timeLimit.Seconds())}
	defer time.AfterFunc(r.timeLimit, func() { r.fail(late) }).Stop()
	step()
}

func (r *run) settle() { r.inTime(func() { r.server.settle(r.ctx) }) }

// measure counts from the time that act returns until the last ACK, and CPU until all is at rest.
func (r *run) measure(act func() time.Time) sample {
	responses, resources := r.fleet.responses.Load(), r.fleet.resources.Load()
	broken := r.fleet.brokenStreams.Load()
	serverCPU, ownCPU := r.server.cpu(), cpuOf(os.Getpid())
	var start, lastAck time.Time
	r.inTime(func() {
		start = act()
		lastAck = r.ledger.wait(r.ctx)
	})
	r.settle()
	s := sample{
		"seconds":        lastAck.Sub(start).Seconds(),
		"cpu":            (r.server.cpu() - serverCPU).Seconds(),
		"generator_cpu":  (cpuOf(os.Getpid()) - ownCPU).Seconds(),
		"responses":      float64(r.fleet.responses.Load() - responses),
		"resources":      float64(r.fleet.resources.Load() - resources),
		"broken_streams": float64(r.fleet.brokenStreams.Load() - broken),
		"rss":            r.server.memory("VmRSS"),
		"peak_rss":       r.server.memory("VmHWM"),
	}
	// Asked only afterwards, since a scrape just before would warm one server's caches.
	if total, counted := r.server.encodings(); counted {
		s["encodings"], r.encodings = total-r.encodings, total
	}
	return s
}

// repeat takes the number of samples asked for, or fewer once the scene's time is used.
func (r *run) repeat(once func() sample) (samples []sample) {
	var used time.Duration
	for {
		start := time.Now()
		samples = append(samples, once())
		used += time.Since(start)
		if !r.ok() || len(samples) >= r.samples || len(samples) >= r.minSamples && used >= r.sceneTime {
			return samples
		}
		awaitTurn(r.scene)
	}
}

var turns = bufio.NewScanner(os.Stdin)

func awaitTurn(scene string) {
	fmt.Println(scene)
	turns.Scan()
}
