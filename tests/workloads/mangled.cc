// Spins in functions with a C++ name, and with Rust's two kinds of name.
#include "workload.h"

namespace geometry {
template <typename T> struct Grid {
    FRAME void fill(T, const char *) {
        SPIN_MS(100);
    }
};
} // namespace geometry

FRAME void rust_legacy() __asm__("_ZN6parser5lexer4scan17h0123456789abcdefE");
FRAME void rust_v0() __asm__("_RNvNtCs1234_6parser4tree5build");

void rust_legacy() {
    SPIN_MS(100);
}

void rust_v0() {
    SPIN_MS(100);
}

int main() {
    geometry::Grid<int>().fill(1, "");
    geometry::Grid<double>().fill(1, "");
    rust_legacy();
    rust_v0();
}
