// A stock grpc-go client for test_proxyless.py, which describes its input and output, or with
// "serve ADDRESS" a stock server that has no service.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	_ "google.golang.org/grpc/xds"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func main() {
	if os.Args[1] == "serve" {
		listener := must(net.Listen("tcp", os.Args[2]))
		fmt.Println()
		log.Fatal(grpc.NewServer().Serve(listener))
	}
	security := insecure.NewCredentials()
	if len(os.Args) > 2 {
		security = must(credentials.NewClientTLSFromFile(os.Args[2], ""))
	}
	channel := must(grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(security)))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var count, atOnce int
		must(fmt.Sscan(lines.Text(), &count, &atOnce))
		names := make([]string, count)
		var calls sync.WaitGroup
		for index := range names {
			calls.Go(func() { names[index] = call(channel) })
			if atOnce == 0 {
				calls.Wait()
			}
		}
		calls.Wait()
		fmt.Println(string(must(json.Marshal(names))))
	}
}

func call(channel *grpc.ClientConn) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var name wrapperspb.StringValue
	if err := channel.Invoke(ctx, "/test.Pod/Name", &name, &name, grpc.WaitForReady(true)); err != nil {
		return status.Code(err).String()
	}
	return name.Value
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
