#include "export/outfile.h"

#include <fcntl.h>
#include <signal.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/io.h"
#include "export/target.h"
#include "export/temporary.h"

#define BUFFER_BYTES (256 * KIB)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* 16 asks for a gzip header */
#define GZIP_MEMORY_LEVEL 8               /* zlib's default */

struct Outfile {
    const char *path;
    Target target;
    Temporary temporary;
    int fd;    /* the target's or the temporary's */
    int error; /* of the first write that failed; later ones are skipped */
    FILE *stream;
    bool compressed;
    z_stream gzip;
    sighandler_t size_handler;
    char buffer[BUFFER_BYTES];
    uint8_t deflated[BUFFER_BYTES];
};

static void write_plain(Outfile *file, const void *data, size_t size) {
    if (file->error >= 0)
        file->error = io_write_all(file->fd, data, size);
}

static void write_compressed(Outfile *file, const void *data, size_t size, int flush) {
    z_stream *gzip = &file->gzip;
    gzip->next_in = data;
    gzip->avail_in = size;
    while (file->error >= 0) {
        gzip->next_out = file->deflated;
        gzip->avail_out = sizeof(file->deflated);
        deflate(gzip, flush);
        write_plain(file, file->deflated, sizeof(file->deflated) - gzip->avail_out);
        if (gzip->avail_out > 0)
            break;
    }
}

static ssize_t on_write(void *cookie, const char *data, size_t size) {
    Outfile *file = cookie;
    if (!file->compressed)
        write_plain(file, data, size);
    else
        for (size_t at = 0; at < size; at += BUFFER_BYTES)
            write_compressed(file, data + at, MIN(size - at, BUFFER_BYTES), Z_NO_FLUSH);
    return (ssize_t)size;
}

static int open_target(Outfile *file) {
    Target *target = &file->target;
    if (target->kind == TARGET_FILE) {
        int r = temporary_create(&file->temporary, target->fd);
        file->fd = file->temporary.fd;
        return r;
    }
    if (target->kind == TARGET_DEVICE) {
        /* By descriptor, so that it is the very file that was checked. */
        _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", target->fd);
        int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        close(TAKE_VALUE(target->fd, fd));
    }
    fflush(stdout);
    file->fd = target->fd;
    return 0;
}

static int open_stream(Outfile *file) {
    /* The fastest level: the others take several times as long as the export itself. */
    if (endswith(file->path, ".gz")) {
        if (deflateInit2(&file->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                         Z_DEFAULT_STRATEGY) != Z_OK)
            return -ENOMEM;
        file->compressed = true;
    }
    file->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = on_write});
    if (!file->stream)
        return -ENOMEM;
    setvbuf(file->stream, file->buffer, _IOFBF, sizeof(file->buffer));
    return 0;
}

int outfile_open(const char *path, Outfile **ret, Error *error) {
    Target target;
    int r = target_find(path, &target, error);
    return r < 0 ? r : outfile_adopt(path, target, ret, error);
}

int outfile_adopt(const char *path, Target target, Outfile **ret, Error *error) {
    _cleanup_(outfile_freep) Outfile *file = NEW(Outfile);
    file->path = path;
    file->target = target;
    /* Past `ulimit -f`, a write should fail with a message rather than end the program. */
    file->size_handler = signal(SIGXFSZ, SIG_IGN);
    int r = open_target(file);
    if (r >= 0)
        r = open_stream(file);
    if (r < 0)
        return target_fail(path, r, error);
    *ret = TAKE_PTR(file);
    return 0;
}

void outfile_free(Outfile *file) {
    file->error = -ECANCELED;
    if (file->stream)
        fclose(file->stream);
    if (file->compressed)
        deflateEnd(&file->gzip);
    temporary_done(&file->temporary);
    close(file->target.fd);
    signal(SIGXFSZ, file->size_handler);
    free(file);
}

FILE *outfile_stream(const Outfile *file) {
    return file->stream;
}

bool outfile_is_terminal(const Outfile *file) {
    return isatty(file->fd);
}

static int keep_file(Outfile *file) {
    target_hand_over(file->fd, file->path, 0600);
    return temporary_keep(&file->temporary, file->target.name);
}

int outfile_finish(Outfile *file, Error *error) {
    fflush(file->stream);
    if (file->compressed)
        write_compressed(file, NULL, 0, Z_FINISH);
    if (file->error >= 0 && file->target.kind == TARGET_FILE)
        file->error = keep_file(file);
    return file->error < 0 ? target_fail(file->path, file->error, error) : 0;
}

int outfile_check(const char *path, Error *error) {
    Target target;
    int r = target_find(path, &target, error);
    if (r < 0)
        return r;

    if (target.kind == TARGET_FILE) {
        _cleanup_(temporary_done) Temporary trial = {0};
        r = temporary_create(&trial, target.fd);
    } else if (target.kind == TARGET_DEVICE && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
        r = -errno;
    close(target.fd);
    return r < 0 ? target_fail(path, r, error) : 0;
}
