/* The part of the kernel's BTF that the probes need. */
#pragma once

struct btf;

/* Writes to @fd, as raw BTF, the kernel's structures that have a namesake in @probes. */
int kernel_btf_write(const struct btf *probes, int fd);
