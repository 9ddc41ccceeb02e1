/* Addresses from @start up to, but not including, @end. */
#pragma once

#include "base/macro.h"

typedef struct Range {
    uint64_t start, end;
} Range;

static inline bool range_contains(Range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* If they do not overlap, its start is not below its end. */
static inline Range range_intersect(Range a, Range b) {
    return (Range){MAX(a.start, b.start), MIN(a.end, b.end)};
}

/* For qsort() and bsearch(), of structures that begin with a Range. */
static inline int range_compare(const void *a, const void *b) {
    return COMPARE(((const Range *)a)->start, ((const Range *)b)->start);
}

static inline int range_compare_overlap(const void *left, const void *right) {
    const Range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}
