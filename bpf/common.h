/* The ring, and what every probe needs in order to write to it. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include <profd/record.h>

#include "kernel-types.h"

#define KIB 1024UL

const volatile __u64 ring_size_bytes;
Shared shared;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* How full the ring is, in sixteenths. */
static __always_inline __u64 ring_fill(void) {
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) * 16 / ring_size_bytes;
}

/* The daemon reads on a timer. It is woken only for an urgent record or a filling ring. */
static __always_inline void ring_submit(void *record, int urgent) {
    int wake = urgent || (shared.may_wake && ring_fill() >= 2);
    if (wake)
        shared.may_wake = 0;
    bpf_ringbuf_submit(record, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Reserves for a record that is not a sample, and counts a failure. */
static __always_inline void *ring_reserve_event(__u64 size) {
    void *record = bpf_ringbuf_reserve(&ring, size, 0);
    if (!record)
        __sync_fetch_and_add(&shared.lost_events, 1);
    return record;
}

/* A reservation's size must be a constant, so records of varying size come in classes. This sets
 * @capacity and skips the rest of its block if @size fits the class. The barrier keeps the compiler
 * from folding the classes into arithmetic, which the verifier could not follow. */
#define SIZE_CLASS(capacity, size, class)                                                          \
    if ((size) <= (class)) {                                                                       \
        (capacity) = (class);                                                                      \
        barrier_var(capacity);                                                                     \
        break;                                                                                     \
    }

/* Bounds @size in a way that the verifier sees. */
static __always_inline __u64 at_most(__u64 size, __u64 limit) {
    barrier_var(size);
    if (size > limit)
        size = limit;
    barrier_var(size);
    return size;
}
