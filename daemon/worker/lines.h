/* Turns addresses into source lines and inlined functions (profd/worker.h). */
#pragma once

#include "worker/image.h"

/* @alt is the file that dwz made @image depend on, or NULL. */
int lines_answer(const Image *image, const Image *alt, int request_fd, int out_fd, Error *error);
/* From the symbol table alone. */
int lines_answer_names(const Image *image, int request_fd, int out_fd, Error *error);
