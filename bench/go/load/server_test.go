package main

import (
	"net"
	"testing"
)

func TestAFreeAddressIsGivenOnceAndCanBeListenedOn(t *testing.T) {
	given := map[string]bool{}
	for range 500 {
		address := freeAddress()
		if given[address] {
			t.Fatalf("%s was given twice", address)
		}
		given[address] = true
	}
	must(net.Listen("tcp", freeAddress())).Close()
}
