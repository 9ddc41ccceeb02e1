/* Pieces of output for loops that run once a sample, where fprintf() would be most of the cost. */
#pragma once

#include "base/macro.h"

static inline void print_uint(FILE *out, uint64_t value) {
    char digits[20];
    size_t n = 0;
    do {
        digits[n++] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    while (n > 0)
        putc_unlocked(digits[--n], out);
}
