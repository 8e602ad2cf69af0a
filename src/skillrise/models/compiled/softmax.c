/* See softmax.py. Each row is widened to fp32 once, and stays in the processor's nearest cache. */
#include "vectors.h"

/* The last vector is filled up with zeros. */
static void widen(const stored *from, int64_t length, float *to) {
    int64_t at = 0;
    for (; at + V <= length; at += V) AT(to + at) = load(from + at);
    stored last[V] = {0};
    memcpy(last, from + at, (length - at) * sizeof(stored));
    AT(to + at) = load(last);
}

static void narrow(const float *from, int64_t length, stored *to) {
    int64_t at = 0;
    for (; at + V <= length; at += V) store(to + at, AT(from + at));
    stored last[V];
    store(last, AT(from + at));
    memcpy(to + at, last, (length - at) * sizeof(stored));
}

/* `spare` has three rows for each thread, each OVERHANG longer than a row of scores. */
void softmax(stored *scores, const stored *mask, stored *of_weights, float *spare, int64_t heads,
             int64_t rows, int64_t width, int64_t masked, int64_t threads) {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int64_t row = 0; row < heads * rows; row++) {
        float *weights = spare + omp_get_thread_num() * 3 * (width + OVERHANG);
        float *added = weights + width + OVERHANG, *slopes = added + width + OVERHANG;
        widen(scores + row * width, width, weights);
        widen(mask + row % rows * masked, masked, added);
        for (int64_t at = 0; at < masked; at += V) AT(weights + width - masked + at) += AT(added + at);
        float share = 1 / weighed(weights, width, 1);
        for (int64_t at = 0; at < width; at += V) AT(weights + at) *= share;
        narrow(weights, width, scores + row * width);
        if (!of_weights) continue;
        widen(of_weights + row * width, width, slopes);
        floats along = {0};
        for (int64_t at = 0; at < width; at += V) along += AT(weights + at) * AT(slopes + at);
        float mean = total(along);
        for (int64_t at = 0; at < width; at += V) AT(slopes + at) = AT(weights + at) * (AT(slopes + at) - mean);
        narrow(slopes, width, of_weights + row * width);
    }
}
