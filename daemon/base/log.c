#include "base/log.h"

#include <stdarg.h>

#include "base/text.h"

static int log_level = LOG_INFO;

void log_set_level(int level) {
    log_level = level;
}

bool log_enabled(int level) {
    return level <= log_level;
}

/* Allocates nothing, because it also reports a lack of memory. */
static void log_write(int level, const char *message, const char *cure) {
    char safe_message[4096], safe_cure[1024];
    text_escape_into(safe_message, sizeof(safe_message), message);
    text_escape_into(safe_cure, sizeof(safe_cure), cure);
    fprintf(stderr, "%s: %s%s\n%s%s", program_invocation_short_name,
            level == LOG_WARNING ? "warning: " : "", safe_message, safe_cure, *cure ? "\n" : "");
}

void log_message(int level, const char *format, ...) {
    if (!log_enabled(level))
        return;

    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    log_write(level, message, "");
}

void error_set_message(Error *error, const char *format, ...) {
    if (!error)
        return;

    /* The arguments may include the message that is being replaced. */
    Error fresh = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
    va_end(arguments);
    *error = fresh;
}

void error_set_cure(Error *error, const char *format, ...) {
    if (!error)
        return;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->cure, sizeof(error->cure), format, arguments);
    va_end(arguments);
}

void error_log(int level, const Error *error) {
    if (log_enabled(level))
        log_write(level, error->message, error->cure);
}
