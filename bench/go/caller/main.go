// Caller sends requests to a port of 127.0.0.1, and prints when those that failed were sent.
//
// It reads its targets, each HOST/PATH, from standard input, and takes them in turn.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

var (
	port    = flag.String("port", "10080", "")
	kind    = flag.String("kind", "get", "get, post, grpc or tls")
	count   = flag.Int("count", 1, "requests in all")
	rate    = flag.Float64("rate", 0, "requests a second; with 0, as many as 16 at a time allow")
	timeout = flag.Duration("timeout", 30*time.Second, "for each request")
)

func newClient() *http.Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+*port)
		},
		// The benchmark's certificates are its own, and the scene is not about trust.
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives:   *kind == "tls",
		MaxIdleConnsPerHost: 64,
		Protocols:           new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(*kind != "grpc")
	transport.Protocols.SetUnencryptedHTTP2(*kind == "grpc")
	return &http.Client{Transport: transport, Timeout: *timeout}
}

func succeeds(client *http.Client, target string) bool {
	host, path, _ := strings.Cut(target, "/")
	method, origin, body := "GET", "http://proxy/", []byte(nil)
	switch *kind {
	case "post", "grpc":
		method, body = "POST", make([]byte, 5)
	case "tls":
		origin = "https://" + host + "/"
	}
	request, _ := http.NewRequest(method, origin+path, bytes.NewReader(body))
	request.Host = host
	if *kind == "grpc" {
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == 200 &&
		(*kind != "grpc" || response.Trailer.Get("Grpc-Status") == "0")
}

func main() {
	flag.Parse()
	input, _ := io.ReadAll(os.Stdin)
	targets, client, began := strings.Fields(string(input)), newClient(), time.Now()
	failures := []float64{} // the second at which each failed request was sent
	var lock sync.Mutex
	var underWay sync.WaitGroup
	places := make(chan bool, 16)
	for n := range *count {
		if *rate == 0 {
			places <- true
		} else {
			time.Sleep(time.Until(began.Add(time.Duration(float64(n) / *rate * 1e9))))
		}
		underWay.Go(func() {
			if sent := time.Since(began); !succeeds(client, targets[n%len(targets)]) {
				lock.Lock()
				failures = append(failures, sent.Seconds())
				lock.Unlock()
			}
			if *rate == 0 {
				<-places
			}
		})
	}
	underWay.Wait()
	json.NewEncoder(os.Stdout).Encode(failures)
}
