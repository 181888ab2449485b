// Fleet plays the Envoys of one Gateway: over mutual TLS they take clusters, endpoints, listeners
// and routes by delta xDS, report load as they are told to, and send a sample of access logs.
//
// It connects at once, and prints a line when all are configured. Then it answers commands:
//
//	expect TEXT   says "armed", then answers when every proxy has acknowledged a resource with TEXT
//	sicken ZONE   half of the requests to that zone fail; answers when it has lost 3/4 of its traffic
//	sicken pod    the same for one pod
//	count         answers at once
//
// An answer is a line of JSON, with the monotonic clock and the totals so far.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

var zones = [...]string{"zone-a", "zone-b", "zone-c"}

type fleet struct {
	server, gateway string
	routes, nodes   int
	busy, rate      float64
	tls             *tls.Config
	proxies         []*proxy

	resources sync.Map // by type, name and version, each decoded once
	expected  atomic.Pointer[expectation]
	sick      atomic.Value // a zone, or a pod's address

	configured                                               sync.WaitGroup
	responses, reports, reportBytes, logEntries, lostStreams atomic.Int64
}

type expectation struct {
	text    []byte
	found   sync.Map // by *resource, whether it has the text
	waiting sync.WaitGroup
}

func main() {
	log.SetFlags(0)
	f := &fleet{}
	flag.StringVar(&f.server, "server", "127.0.0.1:18000", "the xDS server")
	flag.StringVar(&f.gateway, "gateway", "shop/edge", "namespace/name")
	flag.IntVar(&f.routes, "routes", 1000, "routes, and backends with endpoints, that a proxy awaits")
	flag.IntVar(&f.nodes, "nodes", 0, "Nodes that the proxies are spread over; 0 if they name none")
	flag.Float64Var(&f.busy, "busy", 0.3, "the share of clusters that have traffic")
	flag.Float64Var(&f.rate, "rate", 2, "requests a second from one proxy to a busy cluster")
	proxies := flag.Int("proxies", 200, "proxies, spread over three zones")
	certificates := flag.String("certificates", "", "a directory with tls.crt, tls.key and ca.crt")
	flag.Parse()
	f.tls = clientTLS(*certificates)
	f.sick.Store("")

	f.configured.Add(*proxies)
	for serial := range *proxies {
		p := newProxy(f, serial)
		f.proxies = append(f.proxies, p)
		go p.run()
	}
	go func() {
		f.configured.Wait()
		f.answer()
	}()
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); f.answer() {
		switch command, argument, _ := strings.Cut(commands.Text(), " "); command {
		case "expect":
			e := &expectation{text: []byte(argument)}
			e.waiting.Add(*proxies)
			f.expected.Store(e)
			fmt.Println(`"armed"`)
			e.waiting.Wait()
			f.expected.Store(nil)
		case "sicken":
			if argument == "pod" {
				argument = f.busyPod()
			}
			before := f.shareOf(argument)
			f.sick.Store(argument)
			for f.shareOf(argument) > before/4 {
				time.Sleep(250 * time.Millisecond)
			}
		case "count":
		default:
			log.Fatalf("there is no command %q", command)
		}
	}
}

func (f *fleet) answer() {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"at":             float64(now.Nano()) / 1e9,
		"responses":      f.responses.Load(),
		"reports":        f.reports.Load(),
		"report_bytes":   f.reportBytes.Load(),
		"log_entries":    f.logEntries.Load(),
		"broken_streams": f.lostStreams.Load(),
	}))
}

// shareOf is the part of all requests that goes to a zone, by the assignments that proxies hold.
func (f *fleet) shareOf(zone string) float64 {
	var there, all float64
	for _, p := range f.proxies {
		p.mutex.Lock()
		for _, assignment := range p.busy {
			for _, t := range assignment.targets {
				if all += t.share; t.is(zone) {
					there += t.share
				}
			}
		}
		p.mutex.Unlock()
	}
	return there / all
}

// busyPod is the address of a pod that has traffic, and others beside it in its zone.
func (f *fleet) busyPod() string {
	p := f.proxies[0]
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, assignment := range p.busy {
		if len(assignment.targets) > 1 {
			return assignment.targets[0].pod.GetSocketAddress().GetAddress()
		}
	}
	log.Fatal("no zone has two pods with traffic")
	return ""
}

func clientTLS(directory string) *tls.Config {
	path := func(name string) string { return filepath.Join(directory, name) }
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(path("ca.crt"))))
	own := must(tls.LoadX509KeyPair(path("tls.crt"), path("tls.key")))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{own}}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
