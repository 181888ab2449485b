// Pods answers HTTP/1, h2c and gRPC for every pod address of a network namespace.
//
// Its control port takes:
//
//	/reset?pod=ADDRESS    that pod accepts connections, and resets them when a request comes
//	/freeze?pod=ADDRESS   that pod accepts connections, and reads nothing more
//	/heal                 ends both faults
//	/reads                how many reads have brought bytes, on all connections
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	faults sync.Map // by address, "/reset" or "/freeze"
	reads  atomic.Int64
)

type listener struct{ *net.TCPListener }

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return connection{accepted, accepted.LocalAddr().(*net.TCPAddr).IP.String()}, nil
}

type connection struct {
	*net.TCPConn
	pod string
}

func (c connection) Read(buffer []byte) (int, error) {
	count, err := c.TCPConn.Read(buffer)
	if count == 0 {
		return count, err
	}
	reads.Add(1)
	for {
		switch fault, _ := faults.Load(c.pod); fault {
		case "/reset":
			c.SetLinger(0)
			c.Close()
			return 0, net.ErrClosed
		case "/freeze":
			time.Sleep(100 * time.Millisecond)
		default:
			return count, err
		}
	}
}

func answer(w http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		w.Write(make([]byte, 5)) // an empty message
		return
	}
	fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
}

func control(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/reset", "/freeze":
		faults.Store(r.URL.Query().Get("pod"), r.URL.Path)
	case "/heal":
		faults.Clear()
	}
	fmt.Fprint(w, reads.Load())
}

func main() {
	if os.Getenv("ZONEWISE_ISOLATED") == "" {
		log.Fatal("this listens on every address, so start it under e2e/isolate")
	}
	server := http.Server{Handler: http.HandlerFunc(answer), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, port := range []int{9080, 9090} {
		bound, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
		if err != nil {
			log.Fatal(err)
		}
		go server.Serve(listener{bound})
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8099", http.HandlerFunc(control)))
}
