/* What must hold of any profile that has been loaded, and of what is made from it. */
#pragma once

#include "profile/select.h"

/* Checks @profile's structure, then writes the export or report that @choice picks. */
void reports_check(const Profile *profile, const Selection *selection, uint8_t choice);
