/* SPDX-License-Identifier: MIT
 *
 * Named blocks for profd, for C99 and C++11 or later. There is nothing to link.
 *
 *     profd_mark_begin("parse");
 *     ...
 *     profd_mark_end("parse");
 *
 * Blocks nest per thread. A mark is one datagram to $PROFD_MARK_SOCKET, or to /run/profd/marks if
 * that is not set; with the variable empty, or nobody listening, it does nothing.
 *
 * A mark must never harm the program that makes it. So it opens a socket of its own and closes it
 * again, which leaves no descriptor for the program to close, reuse or inherit, and no lock for a
 * fork to copy. It allocates nothing and keeps errno. It makes its system calls directly, so that
 * it is no cancellation point and needs no feature macros.
 */
#ifndef PROFD_MARK_H
#define PROFD_MARK_H

#include <stdint.h>

#define PROFD_MARK_SOCKET_VARIABLE "PROFD_MARK_SOCKET"
#define PROFD_MARK_SOCKET_DEFAULT "/run/profd/marks"

enum {
    /* Programs carry this layout compiled in: any change to it takes a new version. */
    PROFD_MARK_VERSION = 1,
    /* In bytes. Senders cut a longer name here, alike in its begin and its end. */
    PROFD_MARK_NAME_MAX = 255,
    /* How long a mark waits for room: half of the 10 ms promised, the rest is for waking up. */
    PROFD_MARK_WAIT_NS = 5000000
};

enum {
    PROFD_MARK_BEGIN = 1,
    PROFD_MARK_END = 2
};

enum {
    /* The mark is for the sender's parent, as `profctl mark` sends it for a shell. Its tid is then
     * the parent's pid, and it is not numbered. */
    PROFD_MARK_FOR_PARENT = 1
};

/* A datagram is these 24 bytes, in the host's byte order, then the name: 1 to PROFD_MARK_NAME_MAX
 * bytes with no terminator. The kernel's credentials name the process; all of this is a claim. */
struct profd_mark_header {
    uint8_t version;
    uint8_t kind;
    uint16_t flags;
    /* As the sender's PID namespace numbers it. */
    int32_t tid;
    /* CLOCK_BOOTTIME. */
    uint64_t time_ns;
    /* A thread can hold several counters, such as Python's and a C library's: this tells them
     * apart. */
    uint32_t stream;
    /* Counts from 1 for each thread and stream, so that a gap is a loss. It starts again after an
     * exec. 0 is a mark that is not numbered. */
    uint32_t sequence;
};

#if defined(__linux__) && !defined(PROFD_MARK_DISABLE)

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names that end in an underscore are private to profd. */

/* syscall(2), which <unistd.h> hides from strict C. */
extern long profd_mark_syscall_(long number, ...) __asm__("syscall");

struct profd_mark_thread_ {
    int32_t tid;
    uint32_t sequence;
    /* The last mark found no room. A stopped daemon costs a thread one wait, not one a mark. */
    int stalled;
};

/* Weak, so that the files of one program share it. */
extern __thread struct profd_mark_thread_ profd_mark_thread_v1_;
__attribute__((weak)) __thread struct profd_mark_thread_ profd_mark_thread_v1_;

static inline uint64_t profd_mark_now_(void) {
    const long clock_boottime = 7;
    long now[2] = {0, 0};

    profd_mark_syscall_(SYS_clock_gettime, clock_boottime, now);
    return (uint64_t)now[0] * 1000000000U + (uint64_t)now[1];
}

/* Returns 0 if marks are turned off. A set-user-ID program does not trust its environment. */
static inline int profd_mark_address_(struct sockaddr_un *address) {
    const char *path = getenv(PROFD_MARK_SOCKET_VARIABLE);
    if (!path || (*path && getauxval(AT_SECURE)))
        path = PROFD_MARK_SOCKET_DEFAULT;

    size_t length = strlen(path);
    if (length == 0 || length >= sizeof(address->sun_path))
        return 0;

    memset(address, 0, sizeof(*address));
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, length);
    return 1;
}

/* Returns 0 if there was no room by @deadline_ns. */
static inline int profd_mark_write_(long fd, const void *data, size_t size, uint64_t deadline_ns) {
    while (profd_mark_syscall_(SYS_sendto, fd, data, size, (long)MSG_NOSIGNAL, 0L, 0L) < 0) {
        if (errno != EAGAIN)
            return 0;

        uint64_t now_ns = profd_mark_now_();
        if (now_ns >= deadline_ns)
            return 0;

        struct pollfd room = {(int)fd, POLLOUT, 0};
        long timeout[2] = {0, (long)(deadline_ns - now_ns)};
        if (profd_mark_syscall_(SYS_ppoll, &room, 1L, timeout, 0L, 0L) < 0 && errno != EINTR)
            return 0;
    }
    return 1;
}

/* Numbers the mark and sends it. With no socket to be had, @fd is negative and leaves a gap. */
static inline void profd_mark_emit_(long fd, uint8_t kind, uint16_t flags, const char *name) {
    struct profd_mark_thread_ *thread = &profd_mark_thread_v1_;
    struct {
        struct profd_mark_header header;
        char name[PROFD_MARK_NAME_MAX];
    } mark;

    int32_t tid = (int32_t)profd_mark_syscall_(SYS_gettid);
    if (thread->tid != tid) { /* The thread's first mark, or the first since a fork. */
        thread->tid = tid;
        thread->sequence = 0;
    }

    int for_parent = flags & PROFD_MARK_FOR_PARENT;
    mark.header.version = PROFD_MARK_VERSION;
    mark.header.kind = kind;
    mark.header.flags = flags;
    mark.header.tid = for_parent ? (int32_t)profd_mark_syscall_(SYS_getppid) : tid;
    mark.header.time_ns = profd_mark_now_();
    mark.header.stream = (uint32_t)(uintptr_t)thread;
    mark.header.sequence = for_parent ? 0 : ++thread->sequence;

    size_t length = 0;
    for (; length < sizeof(mark.name) && name[length]; length++)
        mark.name[length] = name[length];

    uint64_t deadline_ns = mark.header.time_ns + (thread->stalled ? 0 : PROFD_MARK_WAIT_NS);
    if (fd >= 0)
        thread->stalled = !profd_mark_write_(fd, &mark, sizeof(mark.header) + length, deadline_ns);
}

static inline void profd_mark_send_(uint8_t kind, uint16_t flags, const char *name) {
    const long type = SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int saved_errno = errno;
    struct sockaddr_un address;

    if (name && *name && profd_mark_address_(&address)) {
        long fd = profd_mark_syscall_(SYS_socket, (long)AF_UNIX, type, 0L);

        /* Connected, since only then does poll() tell of room in the daemon's queue. */
        if (fd < 0 || profd_mark_syscall_(SYS_connect, fd, &address, sizeof(address)) == 0)
            profd_mark_emit_(fd, kind, flags, name);
        if (fd >= 0)
            profd_mark_syscall_(SYS_close, fd);
    }
    errno = saved_errno;
}

#ifdef __cplusplus
}
#endif

#else

static inline void profd_mark_send_(uint8_t kind, uint16_t flags, const char *name) {
    (void)kind;
    (void)flags;
    (void)name;
}

#endif

/* Opens a block in the calling thread. A null or empty name does nothing. */
static inline void profd_mark_begin(const char *name) {
    profd_mark_send_(PROFD_MARK_BEGIN, 0, name);
}

/* Closes the calling thread's innermost open block of that name, if there is one. */
static inline void profd_mark_end(const char *name) {
    profd_mark_send_(PROFD_MARK_END, 0, name);
}

#endif
