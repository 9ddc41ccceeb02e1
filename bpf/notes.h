/* What a language's runtime adds to a sample: notes, which only its part of the daemon reads. They
 * gather in a buffer of the CPU's, and reach the ring in pieces ahead of the sample. */
#pragma once

#include "common.h"

/* A value of a per-CPU map has at most 32 KB. */
#define NOTES_PIECE_SIZE (12 * KIB)
#define NOTE_SIZE_MAX (16 * KIB)

typedef struct Notes {
    RuntimeRecord record;
    __u8 data[NOTES_PIECE_SIZE + NOTE_SIZE_MAX];
} Notes;

SCRATCH(Notes, notes)

/* What is remembered of a process in which a runtime was found. All but the kind is the runtime's
 * own. */
typedef struct RuntimeState {
    __u16 kind, version;
    __u32 place;
    __u64 words[2];
} RuntimeState;

/* The sampled thread. */
typedef struct RuntimeThread {
    __u64 pointer, sp;
    __u64 stack_top; /* 0; a runtime with stacks of its own sets it */
} RuntimeThread;

static __always_inline __u32 notes_size(const Notes *notes) {
    return notes->record.at + notes->record.size;
}

/* The daemon notices a piece that found no room by the size that the sample gives. */
static __always_inline void notes_send(Notes *notes) {
    __u64 size = at_most(notes->record.size, sizeof(notes->data));
    if (size > 0)
        bpf_ringbuf_output(&ring, notes, sizeof(notes->record) + size, BPF_RB_NO_WAKEUP);
    notes->record.at += size;
    notes->record.size = 0;
}

static __always_inline void *notes_end(Notes *notes) {
    return notes->data + at_most(notes->record.size, NOTES_PIECE_SIZE);
}

static __always_inline void notes_grow(Notes *notes, __u32 size) {
    notes->record.size += size;
    if (notes->record.size > NOTES_PIECE_SIZE)
        notes_send(notes);
}

/* These two append. Their callers keep the total within RUNTIME_NOTES_SIZE_MAX. */
__noinline int notes_put(__u64 first, __u64 second) {
    Notes *notes = notes_get();
    if (!notes)
        return 0;
    __u64 words[] = {first, second};
    bpf_probe_read_kernel(notes_end(notes), sizeof(words), words); /* the end is not aligned */
    notes_grow(notes, sizeof(words));
    return 0;
}

/* Up to NOTE_SIZE_MAX bytes of user memory. Returns 0 if they could not be read, and are zeroes. */
__noinline int notes_copy(__u64 address, __u64 size) {
    Notes *notes = notes_get();
    if (!notes)
        return 0;
    size = at_most(size, NOTE_SIZE_MAX);
    long r = bpf_probe_read_user(notes_end(notes), size, (void *)address);
    notes_grow(notes, size);
    return r == 0;
}

/* The word at @address in user memory, or 0. */
static __always_inline __u64 user_word(__u64 address) {
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/* A read that fails takes a page fault, so most words that are no pointers are not tried. */
static __always_inline int may_be_pointer(__u64 word) {
    return word % 8 == 0 && word - 64 * KIB < 1ULL << 47;
}
