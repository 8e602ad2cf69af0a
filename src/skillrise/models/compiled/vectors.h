/* Arithmetic on a register's worth of fp32 numbers. They are stored as bf16 if NARROW is 1. */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#ifndef MOST_LANES
#define MOST_LANES 16
#endif
#if defined __AVX512VL__
enum { V = MIN(16, MOST_LANES), REGISTERS = 32 };
#elif defined __AVX2__
enum { V = MIN(8, MOST_LANES), REGISTERS = 16 };
#elif defined __x86_64__
enum { V = 4, REGISTERS = 16 };
#else
enum { V = 4, REGISTERS = 32 };
#endif

typedef float floats __attribute__((vector_size(4 * V), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * V)));
typedef uint32_t bits __attribute__((vector_size(4 * V)));
typedef uint16_t halves __attribute__((vector_size(2 * V), aligned(2), may_alias));
typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
#define AT(pointer) (*(floats *)(pointer))

/* The second, if either is a NaN. */
INLINE floats larger(floats first, floats second) {
    ints mask = first > second;
    return (floats)((mask & (ints)first) | (~mask & (ints)second));
}

#if NARROW
typedef uint16_t stored;

INLINE floats load(const stored *from) {
    bits wide;
#if defined __AVX2__ /* where GCC would widen each half of the register apart */
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "m"(*(const halves *)from));
#else
    wide = __builtin_convertvector(*(const halves *)from, bits);
#endif
    return (floats)(wide << 16);
}

/* Rounds to the nearest, and to even at a tie. Rounding alone could turn a NaN into a number. */
INLINE void store(stored *to, floats value) {
    bits wide = (bits)value, rounded = (wide + 0x7fff + (wide >> 16 & 1)) | (bits)(value != value);
    *(halves *)to = __builtin_convertvector(rounded >> 16, halves);
}
#else
typedef float stored;
INLINE floats load(const stored *from) { return AT(from); }
INLINE void store(stored *to, floats value) { AT(to) = value; }
#endif

INLINE four folded(floats wide) {
    four parts[V / 4];
    memcpy(parts, &wide, sizeof wide);
    UNROLL for (int half = V / 8; half; half /= 2)
        UNROLL for (int n = 0; n < half; n++) parts[n] += parts[n + half];
    return parts[0];
}

INLINE float total(floats wide) {
    four sum = folded(wide);
    return sum[0] + sum[1] + sum[2] + sum[3];
}

/* Taylor's series after taking out a power of two, for x from -87 to 87. A NaN stays one. */
INLINE floats exponential(floats x) {
    floats shifted = x * 1.44269504f + 0x1.8p23f, power = shifted - 0x1.8p23f;
    floats rest = x - power * 0.693359375f + power * 2.12194440e-4f, square = rest * rest;
    floats high = 1.f / 24 + rest * (1.f / 120) + square * (1.f / 720 + rest * (1.f / 5040));
    floats sum = 1 + rest + square * (0.5f + rest * (1.f / 6) + square * high);
    return sum * (floats)(((bits)shifted + 127) << 23);
}

/* Turns scores into weights that do not yet sum to 1, and gives their sum. It overwrites 64 more. */
static inline float weighed(float *scores, int64_t length, float scale) {
    const floats zero = {0};
    floats best[4], sum = zero; /* four, so that no comparison waits for the one before */
    UNROLL for (int n = 0; n < 4; n++) best[n] = AT(scores + length + n * V) = zero - INFINITY;
    for (float *at = scores; at < scores + length; at += 4 * V)
        UNROLL for (int n = 0; n < 4; n++) best[n] = larger(AT(at + n * V), best[n]);
    floats tops = larger(larger(best[0], best[1]), larger(best[2], best[3]));
    float top = -INFINITY;
    for (int n = 0; n < V; n++) top = tops[n] > top ? tops[n] : top;
    for (float *at = scores; at < scores + length; at += V) {
        floats below = (AT(at) - top) * scale;
        /* Tiny weights become zero, as their products would be slow denormals. */
        ints kept = ~(below < -40.f);
        sum += AT(at) = (floats)(kept & (ints)exponential((floats)(kept & (ints)below)));
    }
    return total(sum);
}
