#include "worker/describe.h"

#include <profd/table.h>
#include <profd/worker.h>

#include "base/io.h"
#include "base/text.h"

#define SET_TEXT(field, text) (void)snprintf(field, sizeof(field), "%s", text)

int describe_image(const Image *image, int out_fd, Error *error) {
    WorkerDescription description = {.flags = image_flags(image)};
    SET_TEXT(description.build_id, image->build_id);
    SET_TEXT(description.debug_link, image_debug_link(image, &description.debug_link_crc));
    if (!*image->build_id && description.flags & TABLE_HAS_DWARF)
        description.crc = image_crc(image);

    _cleanup_array_ Buffer hex = {0};
    Cursor alt = image_section_data(image, ".gnu_debugaltlink");
    SET_TEXT(description.alt_link, cursor_string(&alt));
    text_hex(&hex, alt.at, MIN(alt.left, sizeof(description.alt_build_id)));
    SET_TEXT(description.alt_build_id, buffer_string(&hex));

    int r = io_write_all(out_fd, &description, sizeof(description));
    return r < 0 ? error_set(error, r, "cannot write the description: %s", strerror(-r)) : 0;
}
