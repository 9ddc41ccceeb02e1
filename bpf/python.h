/* CPython's frames, read at the moment of the sample.
 *
 * The interpreter keeps each thread's state in a thread-local pointer, and the state holds the
 * thread's own address. So it is found by looking through the thread's local storage, and its
 * version by the sizes that its types declare. That needs no symbol and no word from the daemon,
 * which later checks the version against the interpreter's file.
 *
 * Names and tables of lines are copied into every sample. A cache of them could be fooled, as
 * CPython soon gives the memory of one code object to another. */
#pragma once

#include <profd/python.h>

#include "notes.h"

/* Places are arrays of words that may hold the pointer. Up to 3.14 it is the value of a pthread
 * key; from then on, a variable in the block of one of the first modules with local storage. */
enum {
    PLACE_GLIBC_KEYS,
    PLACE_MUSL_KEYS,
    PLACE_FIRST_MODULE,
    PLACE_COUNT = 18
};
#define GLIBC_KEYS_OFFSET 0x310
#define MUSL_KEYS_POINTER_OFFSET 0x80
#define MODULES_POINTER_OFFSET 8
#define KEYS_WORDS 32
#define MODULE_WORDS 8

/* The same in all versions. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_OBJECT_SIZE 32
#define BYTES_DATA 32
#define STRING_STATE 32
#define STRING_COMPACT 0x20
#define STRING_ASCII 0x40
#define OWNER_THREAD 0
#define OWNER_INTERPRETER                                                                          \
    3 /* and up: the frame marks a call of the interpreter, and is its local */
#define POINTER_TAGS 3ULL
#define FRAME_BYTES 112
#define CODE_BYTES 144
#define THREAD_BYTES 192
#define THREAD_SIZE_MAX 512

#define TABLES_BUDGET (RUNTIME_NOTES_SIZE_MAX / 2)
#define STEP_NOTES_MAX (3 * sizeof(PythonNote) + 2 * PYTHON_TEXT_SIZE_MAX)

/* A copy of the start of an object. */
typedef struct PythonObject {
    __u64 words[32];
} PythonObject;

typedef struct PythonWalk {
    PythonLayout layout;
    __u64 code_type, thread_state;
    __u64 frame, entry, outer_entry, run_end; /* a run with an entry ends at a known frame */
    __u64 last_file;
    __u32 runs;
    __u64 slots[PYTHON_SLOT_COUNT];
    __u32 slot_lengths[PYTHON_SLOT_COUNT];
    PythonObject place, thread, object;
} PythonWalk;

SCRATCH(PythonWalk, python_walk)

static __always_inline int object_read(PythonObject *copy, __u64 address, __u32 size) {
    return bpf_probe_read_user(copy, size, (void *)address) == 0;
}

/* The field at @offset, in the low bits. */
static __always_inline __u64 object_field(const PythonObject *copy, __u32 offset) {
    return copy->words[offset / 8 % 32] >> offset % 8 * 8;
}

static __always_inline __u64 place_address(__u64 thread_pointer, __u32 place) {
    if (place == PLACE_GLIBC_KEYS)
        return thread_pointer + GLIBC_KEYS_OFFSET;
    if (place == PLACE_MUSL_KEYS)
        return user_word(thread_pointer + MUSL_KEYS_POINTER_OFFSET);
    /* musl has a word for each module, from the second word on; glibc has two. */
    __u64 modules = user_word(thread_pointer + MODULES_POINTER_OFFSET);
    return may_be_pointer(modules) ? user_word(modules + 8ULL * (place - PLACE_MUSL_KEYS)) : 0;
}

static __always_inline __u64 object_size(__u64 type) {
    return may_be_pointer(type) ? user_word(type + TYPE_OBJECT_SIZE) : 0;
}

/* Whether walk->thread is a thread state of the version at @index, with a frame. */
__noinline int python_fits(PythonWalk *walk, RuntimeState *state, __u64 thread_pointer,
                           __u64 index) {
    if (!walk || !state)
        return 0;
    const PythonLayout *layout = &PYTHON_LAYOUTS[at_most(index, PYTHON_LAYOUT_COUNT - 1)];
    if (object_field(&walk->thread, layout->thread_id) != thread_pointer)
        return 0;
    __u64 frame = object_field(&walk->thread, layout->thread_frame);
    if (layout->entry_previous)
        frame = user_word(frame + layout->entry_frame);
    if (!may_be_pointer(frame) ||
        (layout->frame_size && object_size(user_word(frame + OBJECT_TYPE)) != layout->frame_size))
        return 0;
    __u64 type = user_word((user_word(frame + layout->frame_code) & ~POINTER_TAGS) + OBJECT_TYPE);
    if (object_size(type) != layout->code_size)
        return 0;
    state->version = index;
    state->words[0] = type;
    return 1;
}

/* Tries a word of walk->place, and adds it to the mask of those that hold the pointer. */
__noinline int python_try_word(PythonWalk *walk, RuntimeState *state, __u64 thread_pointer,
                               __u64 word) {
    if (!walk || !state)
        return 0;
    __u64 candidate = object_field(&walk->place, 8 * word);
    if (!may_be_pointer(candidate) || !object_read(&walk->thread, candidate, THREAD_BYTES))
        return 0;
#pragma nounroll
    for (__u64 index = 0; index < PYTHON_LAYOUT_COUNT; index++)
        if (python_fits(walk, state, thread_pointer, index)) {
            state->words[1] |= 1ULL << word;
            break;
        }
    return 0;
}

__noinline int python_try_place(RuntimeState *state, __u64 thread_pointer, __u32 place) {
    PythonWalk *walk = python_walk_get();
    __u64 address = place_address(thread_pointer, place);
    __u64 n_words = place < PLACE_FIRST_MODULE ? KEYS_WORDS : MODULE_WORDS;
    if (!walk || !state || !may_be_pointer(address) ||
        !object_read(&walk->place, address, n_words * 8))
        return 0;
    state->place = place;
    state->words[1] = 0;
#pragma nounroll
    for (__u64 word = 0; word < n_words; word++)
        python_try_word(walk, state, thread_pointer, word);
    return state->words[1] != 0;
}

__noinline int python_find(RuntimeState *state, RuntimeThread *thread) {
    if (!thread || !may_be_pointer(thread->pointer))
        return 0;
#pragma nounroll
    for (__u32 place = 0; place < PLACE_COUNT; place++)
        if (python_try_place(state, thread->pointer, place))
            return 1;
    return 0;
}

static __always_inline void put_note(PythonNote note) {
    __u64 words[2];
    __builtin_memcpy(words, &note, sizeof(words));
    notes_put(words[0], words[1]);
}

static __always_inline void walk_end_run(PythonWalk *walk, PythonNoteKind kind, __u64 anchor) {
    put_note((PythonNote){.kind = kind, .anchor = anchor});
    walk->runs++;
}

/* Begins the run of the _PyCFrame at @entry. The outermost lies in the thread's state, and has
 * none. */
static __always_inline int walk_enter(PythonWalk *walk, __u64 entry) {
    walk->entry = entry;
    walk->frame = user_word(entry + walk->layout.entry_frame);
    walk->outer_entry = user_word(entry + walk->layout.entry_previous);
    if (!walk->outer_entry) {
        if (entry - walk->thread_state >= THREAD_SIZE_MAX)
            walk_end_run(walk, PYTHON_NOTE_CUT, entry);
        return 0;
    }
    walk->run_end = user_word(walk->outer_entry + walk->layout.entry_frame);
    return 1;
}

/* Returns where the characters of the string at @address are, or 0. */
static __always_inline __u64 text_locate(const PythonWalk *walk, __u64 address, PythonText *text) {
    __u64 head[STRING_STATE / 8 + 1];
    if (bpf_probe_read_user(head, sizeof(head), (void *)address) < 0)
        return 0;
    __u64 state = head[STRING_STATE / 8], width = state >> 2 & 7;
    __u64 size = head[OBJECT_LENGTH / 8] * width;
    *text = (PythonText){size < PYTHON_TEXT_SIZE_MAX ? size : PYTHON_TEXT_SIZE_MAX, width,
                         size > PYTHON_TEXT_SIZE_MAX};
    if (!(state & STRING_COMPACT) || width == 0)
        return 0;
    return address + (state & STRING_ASCII ? walk->layout.ascii_text : walk->layout.wide_text);
}

/* Describes the code object in walk->object. Returns 0 if a part of it cannot be read. */
__noinline int python_describe(PythonWalk *walk, __u32 slot) {
    Notes *notes = notes_get();
    if (!walk || !notes)
        return 0;
    const PythonLayout *layout = &walk->layout;
    PythonNote note = {PYTHON_NOTE_CODE, slot};
    note.number = (__s32)object_field(&walk->object, layout->code_first_line);
    __u64 name_at = text_locate(walk, object_field(&walk->object, layout->code_name), &note.name);
    __u64 file = object_field(&walk->object, layout->code_file), file_at = file;
    if (file != walk->last_file)
        file_at = text_locate(walk, file, &note.file);
    if (!name_at || !file_at)
        return 0;

    __u64 lines = object_field(&walk->object, layout->code_lines);
    __u64 size = user_word(lines + OBJECT_LENGTH);
    __u64 room = notes_size(notes) < TABLES_BUDGET ? PYTHON_LINES_SIZE_MAX : 0;
    note.lines_size = size <= room ? size : room | PYTHON_LINES_CUT;

    put_note(note);
    int is_whole = notes_copy(name_at, note.name.size) != 0;
    is_whole &= notes_copy(file_at, note.file.size) != 0;
    /* A frozen module's table may never have been paged in. Zeroes give no line, but in an lnotab.
     */
    if (!notes_copy(lines + BYTES_DATA, note.lines_size & ~PYTHON_LINES_CUT) &&
        layout->lines == PYTHON_LINES_LNOTAB)
        is_whole = 0;
    walk->last_file = is_whole ? file : 0;
    return is_whole;
}

/* Notes a frame that runs the code at @code. Returns 0 unless that is a live code object, and
 * @instruction one of its own. */
__noinline int python_note_frame(PythonWalk *walk, __u64 code, __u64 instruction) {
    if (!walk)
        return 0;
    const PythonLayout *layout = &walk->layout;
    __u32 slot = (__u32)(code * 0x9e3779b97f4a7c15 >> 58) % PYTHON_SLOT_COUNT;
    if (walk->slots[slot] != code) {
        if (!may_be_pointer(code) || !object_read(&walk->object, code, CODE_BYTES))
            return 0;
        /* Where the count of references was, a freed object has 0 or a pointer. */
        __u64 references = walk->object.words[0];
        if ((__u32)references == 0 || (__u16)(references >> 32) != 0 ||
            object_field(&walk->object, OBJECT_TYPE) != walk->code_type)
            return 0;
        /* The interpreter's own wrapper around __init__, which tracebacks leave out too. */
        if (layout->minor >= 13 && object_field(&walk->object, layout->code_name) ==
                                       object_field(&walk->object, layout->code_file))
            return 1;
        walk->slots[slot] = 0;
        if (!python_describe(walk, slot))
            return 0;
        walk->slots[slot] = code;
        walk->slot_lengths[slot] = object_field(&walk->object, OBJECT_LENGTH);
    }

    __s64 offset = (__s32)instruction;
    if (layout->lines == PYTHON_LINES_RANGES)
        offset *= 2;
    if (layout->lines == PYTHON_LINES_LOCATIONS) {
        offset = (__s64)(instruction - code - layout->code_size);
        if (offset < -2 || offset > 2LL * walk->slot_lengths[slot])
            return 0;
    }
    put_note((PythonNote){PYTHON_NOTE_FRAME, slot, .number = (__s32)offset});
    return 1;
}

/* A frame that cannot be read ends the walk, which bounds its page faults. But the innermost run
 * may just be changing, and its entry tells where the next begins. */
static __always_inline int walk_fail(PythonWalk *walk) {
    int is_innermost = walk->entry && walk->runs == 0;
    walk_end_run(walk, is_innermost ? PYTHON_NOTE_DOUBT : PYTHON_NOTE_CUT, walk->entry);
    return is_innermost && walk_enter(walk, walk->outer_entry);
}

/* Notes one frame, or the end of a run. Returns 0 at the end of the stack. */
__noinline int python_step(PythonWalk *walk, int is_last) {
    Notes *notes = notes_get();
    if (!walk || !notes)
        return 0;
    if (walk->entry && walk->frame == walk->run_end) {
        walk_end_run(walk, PYTHON_NOTE_RUN, walk->entry);
        return walk_enter(walk, walk->outer_entry);
    }
    if (!walk->entry && walk->frame == 0)
        return 0;
    if (is_last || notes_size(notes) > RUNTIME_NOTES_SIZE_MAX - STEP_NOTES_MAX) {
        walk_end_run(walk, PYTHON_NOTE_CUT, walk->entry);
        return 0;
    }

    const PythonLayout *layout = &walk->layout;
    __u64 frame = walk->frame;
    /* An interpreter frame is shorter than a frame object, and may end a page. */
    if (!may_be_pointer(frame) ||
        !object_read(&walk->object, frame, layout->frame_size ? FRAME_BYTES : 80))
        return walk_fail(walk);
    walk->frame = object_field(&walk->object, layout->frame_previous);
    if (layout->frame_owner &&
        (__u8)object_field(&walk->object, layout->frame_owner) >= OWNER_INTERPRETER) {
        if (!walk->entry)
            walk_end_run(walk, PYTHON_NOTE_RUN, frame);
        return 1;
    }

    if (!python_note_frame(walk, object_field(&walk->object, layout->frame_code) & ~POINTER_TAGS,
                           object_field(&walk->object, layout->frame_instruction)))
        return walk_fail(walk);
    if (layout->frame_size)
        walk_end_run(walk, PYTHON_NOTE_RUN, 0);
    return 1;
}

/* Of several words, some are null while the thread has let go of the GIL. */
__noinline int python_thread_state_at(PythonWalk *walk, __u64 thread_pointer, __u64 address) {
    if (!walk)
        return 0;
    __u64 thread = walk->thread_state = user_word(address);
    return may_be_pointer(thread) && user_word(thread + walk->layout.thread_id) == thread_pointer;
}

/* Returns 0 if the thread has no state. */
__noinline int python_find_thread(PythonWalk *walk, const RuntimeState *state,
                                  __u64 thread_pointer) {
    if (!walk || !state)
        return 0;
    __u64 address = place_address(thread_pointer, state->place), word = 0;
#pragma nounroll
    for (; word < KEYS_WORDS; word++)
        if (state->words[1] >> word & 1 &&
            python_thread_state_at(walk, thread_pointer, address + 8 * word))
            break;
    return word < KEYS_WORDS;
}

/* Points the walk at the thread's innermost frame. Returns 0 if there is nothing to walk. */
__noinline int python_enter_thread(PythonWalk *walk) {
    if (!walk)
        return 0;
    const PythonLayout *layout = &walk->layout;
    __u64 thread = walk->thread_state;
    walk->frame = user_word(thread + layout->thread_frame);
    if (!layout->entry_previous)
        return 1;

    /* The interpreter publishes a _PyCFrame before it fills it in. What it holds until then is a
     * frame of an earlier call: either it has been popped, or its run does not end where it should.
     */
    if (!walk_enter(walk, walk->frame))
        return 0;
    __u64 top = user_word(thread + layout->thread_top);
    if (walk->frame >= top && walk->frame < user_word(thread + layout->thread_top + 8))
        return walk_fail(walk);
    return 1;
}

__noinline int python_note(const RuntimeState *state, RuntimeThread *thread) {
    PythonWalk *walk = python_walk_get();
    if (!walk || !state || !thread)
        return 0;
    __u64 index = at_most(state->version, PYTHON_LAYOUT_COUNT - 1);
    walk->layout = PYTHON_LAYOUTS[index];
    walk->code_type = state->words[0];
    walk->entry = walk->last_file = walk->runs = 0;
    __builtin_memset(walk->slots, 0, sizeof(walk->slots));
    if (!python_find_thread(walk, state, thread->pointer) || !python_enter_thread(walk))
        return 0;
#pragma nounroll
    for (int left = PYTHON_STEPS_MAX; left >= 0; left--)
        if (!python_step(walk, left == 0))
            break;
    return 0;
}
