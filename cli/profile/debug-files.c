#include "profile/debug-files.h"

#include <fcntl.h>
#include <profd/table.h>
#include <profd/worker.h>
#include <stdarg.h>
#include <sys/stat.h>

typedef struct Candidate {
    int fd; /* -1 if it is no ELF file */
    char path[PATH_MAX];
    struct stat status;
    WorkerDescription description;
} Candidate;

static void candidate_close(Candidate *candidate) {
    closep(&candidate->fd);
}

/* Opening a FIFO can block and opening a device can act, so look before opening. */
static int open_regular(const char *path, struct stat *ret_status) {
    _cleanup_close_ int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || fstat(handle, ret_status) < 0 || !S_ISREG(ret_status->st_mode) ||
        ret_status->st_size == 0)
        return -1;
    _cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", handle);
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static bool describe(const JobRunner *runner, int fd, WorkerDescription *description) {
    Job job = job_for("describe", fd);
    _cleanup_close_ int answer = -1;
    Error error = {0};
    if (job_run(runner, &job, &answer, &error) < 0 ||
        read(answer, description, sizeof(*description)) != sizeof(*description))
        return false;
    TERMINATE(description->build_id);
    TERMINATE(description->alt_build_id);
    TERMINATE(description->debug_link);
    TERMINATE(description->alt_link);
    return true;
}

/* Replaces @candidate with the file at the given path, if that is an ELF file. */
_printf_(3, 4) static bool candidate_open(Candidate *candidate, const DebugSearch *search,
                                          const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(candidate->path, sizeof(candidate->path), format, arguments);
    va_end(arguments);

    candidate_close(candidate);
    if (length >= 0 && (size_t)length < sizeof(candidate->path))
        candidate->fd = open_regular(candidate->path, &candidate->status);
    if (candidate->fd >= 0 && !describe(search->runner, candidate->fd, &candidate->description))
        candidate_close(candidate);
    return candidate->fd >= 0;
}

static bool has_dwarf(const Candidate *candidate) {
    return candidate->description.flags & TABLE_HAS_DWARF;
}

static bool has_build_id(const Candidate *candidate, const char *build_id) {
    return streq(candidate->description.build_id, build_id);
}

static int directory_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

static bool find_by_build_id(Candidate *found, const DebugSearch *search, const char *build_id) {
    size_t length = strlen(build_id);
    return length > 2 && strspn(build_id, "0123456789abcdef") == length &&
           candidate_open(found, search, "%s/.build-id/%.2s/%s.debug", search->root, build_id,
                          build_id + 2) &&
           has_build_id(found, build_id);
}

static bool find_original(Candidate *found, const DebugSearch *search, const Profile *profile,
                          const ProfileObject *object) {
    const char *path = profile_string(profile, object->path);
    return path[0] == '/' && candidate_open(found, search, "%s", path) &&
           has_build_id(found, profile_string(profile, object->build_id)) &&
           (object->build_id != 0 || ((uint64_t)found->status.st_size == object->size_bytes &&
                                      timespec_ns(found->status.st_mtim) == object->mtime_ns));
}

/* The places where gdb looks. */
static bool find_by_link(Candidate *found, const DebugSearch *search, const Candidate *original) {
    const WorkerDescription *wanted = &original->description;
    const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {search->root, ""}};
    for (size_t i = 0; i < ELEMENTSOF(places) && *wanted->debug_link; i++)
        if (candidate_open(found, search, "%s%.*s%s/%s", places[i][0],
                           directory_length(original->path), original->path, places[i][1],
                           wanted->debug_link) &&
            has_dwarf(found) && has_build_id(found, wanted->build_id) &&
            (*wanted->build_id || found->description.crc == wanted->debug_link_crc))
            return true;
    return false;
}

static int find_alt(const DebugSearch *search, const Candidate *debug) {
    const char *link = debug->description.alt_link, *build_id = debug->description.alt_build_id;
    if (!*link || !*build_id)
        return -1;

    /* A relative link starts from the debug file itself, and not from a symbolic link to it. */
    _cleanup_free_ char *real = link[0] == '/' ? xstrdup("") : realpath(debug->path, NULL);
    _cleanup_(candidate_close) Candidate alt = {.fd = -1};
    if ((real && candidate_open(&alt, search, "%.*s/%s", directory_length(real), real, link) &&
         has_build_id(&alt, build_id)) ||
        find_by_build_id(&alt, search, build_id))
        return TAKE_FD(alt.fd);
    return -1;
}

DebugFiles debug_files_find(const DebugSearch *search, const Profile *profile,
                            const ProfileObject *object) {
    _cleanup_(candidate_close) Candidate original = {.fd = -1}, separate = {.fd = -1};
    Candidate *found = &separate;
    if (!find_by_build_id(&separate, search, profile_string(profile, object->build_id)) ||
        !has_dwarf(&separate)) {
        if (!find_original(&original, search, profile, object))
            return (DebugFiles){-1, -1};
        if (has_dwarf(&original))
            found = &original;
        else if (!find_by_link(&separate, search, &original))
            return (DebugFiles){-1, -1};
    }
    int alt_fd = find_alt(search, found);
    return (DebugFiles){TAKE_FD(found->fd), alt_fd};
}

void debug_files_close(DebugFiles *files) {
    closep(&files->fd);
    closep(&files->alt_fd);
}
