// Built with scenes.go: calls between Go and C.
package main

/*
#cgo CFLAGS: -O2 -g -fomit-frame-pointer
#include <pthread.h>

void goBack(int depth);

// It moves the place where Go keeps its g.
static __thread volatile unsigned long c_sink[3];

static __attribute__((noipa)) void c_leaf(void) {
	for (int i = 0; i < 1000000; i++)
		c_sink[1] += i;
}

// Its frame can be left only by the frame pointer, which Go must give back.
static __attribute__((noipa)) void c_call(int depth) {
	volatile char sized[depth + 1];
	sized[0] = 0;
	if (depth > 0)
		goBack(depth);
	else
		c_leaf();
	c_sink[0] = sized[0];
}

static void *c_thread(void *none) {
	for (int i = 0; i < 10; i++)
		c_call(1);
	return none;
}

static void c_spawn(void) {
	pthread_t thread;
	pthread_create(&thread, 0, c_thread, 0);
	pthread_join(thread, 0);
}
*/
import "C"

//export goBack
func goBack(depth C.int) {
	if depth < 100 {
		leaf(500000)
		C.c_call(depth - 1)
	}
}

//go:noinline
func toC() { C.c_call(0) }

//go:noinline
func nested() { C.c_call(2) }

//go:noinline
func fromC() { C.c_spawn() }

// Nearly all of the time goes to changing stacks.
//
//go:noinline
func crossings() {
	for i := 0; i < 1000; i++ {
		C.c_call(100)
	}
}

func init() {
	scenes["toC"], scenes["nested"], scenes["fromC"], scenes["crossings"] = toC, nested, fromC, crossings
}
