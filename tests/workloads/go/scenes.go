// Go of known shape: PROGRAM MILLISECONDS SCENE... runs each scene for that much CPU time.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink uint64

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// It has no frame, so frame pointers would skip its caller.
//
//go:noinline
func leaf(n int) {
	x := sink
	for i := 0; i < n; i++ {
		x = x*6364136223846793005 + 1
	}
	sink = x
}

type worker struct{ rounds int }

//go:noinline
func (w *worker) work() { leaf(w.rounds) }

//go:noinline
func generic[T any](w *worker, _ T) { inlined(w) }

func inlined(w *worker) { w.work() }

//go:noinline
func chain() { generic(&worker{1000000}, 0) }

// Nearly all of the time goes to prologues and epilogues.
//
//go:noinline
func calls() {
	for i := 0; i < 100000; i++ {
		outer()
	}
}

//go:noinline
func outer() { inner() }

//go:noinline
func inner() { leaf(0) }

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

// The runtime walks the stack from its system stack.
//
//go:noinline
func system() {
	var callers [64]uintptr
	for i := 0; i < 1000; i++ {
		runtime.Callers(0, callers[:])
	}
}

//go:noinline
func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
	}
}

// A new goroutine outgrows its stack several times.
//
//go:noinline
func grow() {
	done := make(chan bool)
	for i := 0; i < 20; i++ {
		go func() {
			descend(600)
			done <- true
		}()
		<-done
	}
}

//go:noinline
func ping(n int) {
	for i := 0; i < n; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func yield() { ping(1000) }

// The runtime handles this signal, and does nothing about it.
//
//go:noinline
func signals() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for i := 0; i < 300; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGWINCH)
	}
}

var scenes = map[string]func(){
	"chain": chain, "calls": calls, "clock": clock, "system": system, "grow": grow,
	"yield": yield, "signals": signals,
}

var atExit = func() {}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for _, name := range os.Args[2:] {
		for end := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < end; {
			scenes[name]()
		}
	}
	atExit()
}
