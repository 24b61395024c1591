/* The kernel: 1 / (1 + exp(-x)), in a form that never overflows. */
#include <math.h>
#include <stddef.h>

void sigmoid(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float e = expf(-fabsf(x[i]));
        y[i] = (x[i] < 0 ? e : 1) / (1 + e);
    }
}
