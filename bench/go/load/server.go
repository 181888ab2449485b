package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A tooLarge ends a run whose server cannot hold the size. It is a result, not a fault.
type tooLarge struct{ error }

// A server is the process under test. All take the same three flags, and answer /readyz.
type server struct {
	cmd           *exec.Cmd
	listen, admin string
	stopped       atomic.Bool
	exited        chan struct{}
}

// freeAddress leaves its port in TIME_WAIT, so for a minute only a listener that names it gets it.
func freeAddress() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	defer must(net.Dial("tcp", l.Addr().String())).Close()
	must(l.Accept()).Close()
	return l.Addr().String()
}

func startServer(command []string, kubeconfig string, fail context.CancelCauseFunc) *server {
	s := &server{listen: freeAddress(), admin: freeAddress(), exited: make(chan struct{})}
	s.cmd = exec.Command(command[0], append(command[1:],
		"--kubeconfig", kubeconfig, "--listen", s.listen, "--admin", s.admin)...)
	s.cmd.Stderr = os.Stderr
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(s.cmd.Start())
	go func() {
		if err := s.cmd.Wait(); !s.stopped.Load() {
			fail(fmt.Errorf("the server exited: %v", err))
		}
		close(s.exited)
	}()
	return s
}

func (s *server) stop() {
	s.stopped.Store(true)
	s.cmd.Process.Kill()
	<-s.exited
}

// guard ends the run before the server takes the machine down.
func (s *server) guard(ctx context.Context, limitMiB float64, fail context.CancelCauseFunc) {
	for sleep(ctx, 100*time.Millisecond) {
		if s.memory("VmRSS") > limitMiB {
			fail(tooLarge{fmt.Errorf("over %.0f GiB of memory", limitMiB/1024)})
			s.cmd.Process.Kill()
		}
	}
}

func (s *server) get(path string) (body []byte, ok bool) {
	r, err := (&http.Client{Timeout: time.Minute}).Get("http://" + s.admin + path)
	if err != nil {
		return nil, false
	}
	defer r.Body.Close()
	body, err = io.ReadAll(r.Body)
	return body, err == nil && r.StatusCode == http.StatusOK
}

func (s *server) awaitReady(ctx context.Context) {
	for ready := false; !ready && sleep(ctx, 10*time.Millisecond); {
		_, ready = s.get("/readyz")
	}
}

var encodingsLine = regexp.MustCompile(
	`(?m)^zonewise_computations_total\{function="encode_assignment"\} (\S+)$`)

// encodings is how many assignments the server has encoded, if it says so.
func (s *server) encodings() (float64, bool) {
	body, _ := s.get("/metrics?name[]=zonewise_computations_total")
	if match := encodingsLine.FindSubmatch(body); match != nil {
		return must(strconv.ParseFloat(string(match[1]), 64)), true
	}
	return 0, false
}

var memoryLine = regexp.MustCompile(`(Vm\w+):\s+(\d+) kB`)

// memory is VmRSS or its peak, VmHWM, in MiB.
func (s *server) memory(name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	for _, match := range memoryLine.FindAllSubmatch(status, -1) {
		if string(match[1]) == name {
			return must(strconv.ParseFloat(string(match[2]), 64)) / 1024
		}
	}
	return 0
}

func (s *server) cpu() time.Duration { return cpuOf(s.cmd.Process.Pid) }

// cpuOf is the user and system time of all threads of a process, as clock_getcpuclockid gives it.
func cpuOf(pid int) time.Duration {
	var t unix.Timespec
	unix.ClockGettime(int32(^pid<<3|2), &t)
	return time.Duration(t.Nano())
}

// settle waits until the server is idle, so that reading ACKs and collecting garbage are counted.
func (s *server) settle(ctx context.Context) {
	const window = 100 * time.Millisecond
	for {
		before := s.cpu()
		if !sleep(ctx, window) || s.cpu()-before < window/20 {
			return
		}
	}
}

// sleep reports whether the run goes on.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
