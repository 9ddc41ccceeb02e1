#include "store/writer.h"

void store_set_limits(_unused_ Store *store, _unused_ const StoreLimits *limits) {
}

bool store_maintain(_unused_ Store *store) {
    return false;
}
