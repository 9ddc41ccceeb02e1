/* plugins [LIBRARY FUNCTION]...: loads, calls and unloads each, and fails unless all of the
 * functions had the same address. */
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv) {
    void (*previous)(int) = NULL;
    for (int i = 1; i + 1 < argc; i += 2) {
        void *library = dlopen(argv[i], RTLD_NOW);
        REQUIRE(library);
        void (*function)(int) = (void (*)(int))dlsym(library, argv[i + 1]);
        REQUIRE(function && (!previous || function == previous));
        function(150);
        previous = function;
        REQUIRE(dlclose(library) == 0);
    }
    return 0;
}
