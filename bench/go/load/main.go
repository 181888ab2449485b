// Load plays a Kubernetes API server and a fleet of Envoys around one xDS server, checks all that
// the server sends, and prints what it cost as JSON.
//
//	load [flags] -- SERVER COMMAND...
//
// Before each repetition it prints the scene's name, and waits for a line or the end of its input.
// So several can take turns on one machine.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"
)

type options struct {
	services, endpoints, largeService int
	proxies, wave                     int
	variant                           string
	scenes                            []string
	samples, minSamples, starts       int
	sceneTime, timeLimit              time.Duration
	stallRounds, soakChanges          int
	memoryLimit                       float64
	unchecked                         bool
}

type result struct {
	Scenes     map[string][]sample `json:"scenes"`
	CannotHold string              `json:"cannot_hold"`
}

func parseOptions() (o options) {
	flag.IntVar(&o.services, "services", 1000, "Services, each one EDS resource")
	flag.IntVar(&o.endpoints, "endpoints", 10, "endpoints of a Service, from 3 to 100")
	flag.IntVar(&o.largeService, "large-service", 0, "endpoints of the one Service that changes")
	flag.IntVar(&o.proxies, "proxies", 2000, "proxies, spread over three zones")
	flag.IntVar(&o.wave, "wave", 0, "proxies that first connect at once (default all)")
	flag.StringVar(&o.variant, "variant", "delta", "sotw or delta")
	names := flag.String("scenes", "change", "any of change,rollout,storm,zone,reconnect,stall,soak")
	flag.IntVar(&o.samples, "samples", 31, "repetitions of a scene")
	flag.IntVar(&o.minSamples, "min-samples", 5, "repetitions of a scene that is out of time")
	flag.DurationVar(&o.sceneTime, "scene-time", 20*time.Second, "for all turns of a scene")
	flag.IntVar(&o.starts, "starts", 1, "times that the server is started")
	flag.IntVar(&o.stallRounds, "stall-rounds", 14, "changes of every Service during a stall")
	flag.IntVar(&o.soakChanges, "soak-changes", 100_000, "changes in a soak")
	limit := flag.Int("time-limit", 60, "for one repetition, in seconds")
	flag.Float64Var(&o.memoryLimit, "memory-limit", 10240, "the server's, in MiB")
	flag.BoolVar(&o.unchecked, "unchecked", false, "take any response as right: for the floor")
	flag.Parse()
	o.timeLimit = time.Duration(*limit) * time.Second
	o.scenes = strings.FieldsFunc(*names, func(r rune) bool { return r == ',' })
	for _, name := range o.scenes {
		if scenes[name] == nil {
			log.Fatalf("there is no scene %q", name)
		}
	}
	if _, ok := variants[o.variant]; !ok || flag.NArg() == 0 {
		log.Fatal("usage: load [-variant sotw|delta] [flags] -- SERVER COMMAND...")
	}
	return o
}

func main() {
	log.SetFlags(0)
	out, err := play(parseOptions(), flag.Args())
	if errors.As(err, &tooLarge{}) {
		out.CannotHold = err.Error()
	} else if err != nil {
		log.Fatal(err)
	}
	check(json.NewEncoder(os.Stdout).Encode(out))
}

func play(o options, command []string) (result, error) {
	ctx, fail := context.WithCancelCause(context.Background())

	v := variants[o.variant]
	c := newCluster(o.services, o.endpoints, o.largeService)
	r := &run{options: o, ctx: ctx, fail: fail, cluster: c, api: newAPI(c), ledger: newLedger(c)}
	fixed := fixedResponse(c.services[0], v)
	mux := http.NewServeMux()
	mux.Handle("/", r.api)
	mux.HandleFunc("/fixed-response", func(w http.ResponseWriter, _ *http.Request) { w.Write(fixed) })
	kubeconfig := writeKubeconfig(httptest.NewServer(mux).URL)
	defer os.Remove(kubeconfig)

	var starts []sample
	for range o.starts {
		awaitTurn("start")
		if r.server != nil {
			r.server.stop()
		}
		starts = append(starts, r.start(command, kubeconfig))
	}
	defer r.server.stop()
	defer fail(nil) // first, or the proxies would report the server's end
	go r.server.guard(ctx, o.memoryLimit, fail)

	out := result{Scenes: map[string][]sample{}}
	// A scene that was cut short has no result.
	keep := func(name string, samples ...sample) {
		if r.ok() {
			out.Scenes[name] = samples
		}
	}
	keep("start", starts...)

	r.fleet = &fleet{
		address: r.server.listen, variant: v, unchecked: o.unchecked, ledger: r.ledger,
		names: newNameList(c, v), extensions: extensions(), fail: fail,
	}
	awaitTurn("connect")
	keep("connect", r.firstSync())
	for _, r.scene = range o.scenes {
		if r.restoreZone(); r.ok() {
			awaitTurn(r.scene)
			keep(r.scene, scenes[r.scene](r)...)
		}
	}
	return out, context.Cause(ctx)
}

func writeKubeconfig(url string) string {
	file := must(os.CreateTemp("", "kubeconfig"))
	defer file.Close()
	must(fmt.Fprintf(file, `{"apiVersion": "v1", "kind": "Config", "current-context": "bench",
  "clusters": [{"name": "bench", "cluster": {"server": %q}}],
  "users": [{"name": "bench", "user": {"token": "unused"}}],
  "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}]}`, url))
	return file.Name()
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
