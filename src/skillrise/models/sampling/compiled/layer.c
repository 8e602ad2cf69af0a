/* The layer of llama.py for a few tokens, which reads each weight and each cached key just once.
 *
 * Weights and the cache are bf16 if NARROW is 1, and all arithmetic is fp32. WIDTH, INNER, HEAD,
 * HEADS and KEY_HEADS give the model's shape, and COMMON is a power of two that divides its widths.
 * A token's result depends neither on the other tokens in the pass nor on the number of threads.
 */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* V floats fill a register, and TILE inputs against four rows fill all the registers. */
#if defined __AVX512VL__
enum { V = MIN(16, COMMON), TILE = 4 };
#elif defined __AVX2__
enum { V = MIN(8, COMMON), TILE = 2 };
#else
enum { V = 4, TILE = 4 };
#endif
enum { GROUP = HEADS / KEY_HEADS, STATES = (HEADS + 2 * KEY_HEADS) * HEAD, AHEAD = 8 };

typedef float floats __attribute__((vector_size(4 * V), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * V)));
typedef uint16_t halves __attribute__((vector_size(2 * V), aligned(2), may_alias));
typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t order __attribute__((vector_size(16)));
#define AT(pointer) (*(floats *)(pointer))

#if NARROW
typedef uint16_t stored;

INLINE floats load(const stored *from) {
    ints wide;
#if defined __AVX2__ /* where GCC would widen each half of the register apart */
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "m"(*(const halves *)from));
#else
    wide = __builtin_convertvector(*(const halves *)from, ints);
#endif
    return (floats)(wide << 16);
}

INLINE stored rounded(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#else
typedef float stored;
INLINE floats load(const stored *from) { return AT(from); }
INLINE stored rounded(float value) { return value; }
#endif

/* These three structures are repeated in kernel.py. */
typedef struct {
    const stored *weight;
    const float *bias;
} Linear;

typedef struct {
    Linear project, mix, widen, narrow;
    const float *input_norm, *query_norm, *key_norm, *middle_norm;
    stored *keys, *values; /* [key heads, room, HEAD] */
    int64_t room, window;
    float scale, epsilon;
} Layer;

typedef struct {
    int64_t tokens, longest, threads;
    const int64_t *slots, *starts, *lengths; /* each token's path, which ends in its own slot */
    const float *cos, *sin;
    float *hidden, *inputs, *outputs, *scores;
} Pass;

INLINE floats choose(ints mask, floats yes, floats no) {
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

/* Taylor's series after taking out a power of two. A NaN stays one, so that divergence shows. */
INLINE floats exponential(floats x) {
    const floats zero = {0};
    x = choose(x < -87.f, zero - 87.f, choose(x > 87.f, zero + 87.f, x));
    floats shifted = x * 1.44269504f + 0x1.8p23f, power = shifted - 0x1.8p23f;
    floats rest = x - power * 0.693359375f + power * 2.12194440e-4f, sum = zero + 1;
    UNROLL for (int n = 7; n; n--) sum = 1 + sum * (rest * (1.f / n));
    return sum * (floats)((((ints)shifted + 127) & 0xff) << 23);
}

INLINE four folded(floats wide) {
    four parts[V / 4];
    memcpy(parts, &wide, sizeof wide);
    UNROLL for (int half = V / 8; half; half /= 2)
        UNROLL for (int n = 0; n < half; n++) parts[n] += parts[n + half];
    return parts[0];
}

INLINE four pairs(four a, four b) {
    return __builtin_shuffle(a, b, (order){0, 2, 4, 6}) + __builtin_shuffle(a, b, (order){1, 3, 5, 7});
}

/* The dot products of `count` inputs with four rows, while `next` is fetched from memory. */
INLINE void tile(const stored **rows, const stored **next, const float *inputs, int count,
                 int width, float *outputs, int64_t stride) {
    floats sums[TILE][4];
    UNROLL for (int n = 0; n < count; n++)
        UNROLL for (int r = 0; r < 4; r++) sums[n][r] = (floats){0};
    for (int at = 0; at < width; at += V)
        UNROLL for (int r = 0; r < 4; r++) {
            floats weights = load(rows[r] + at);
            __builtin_prefetch(next[r] + at);
            UNROLL for (int n = 0; n < count; n++) sums[n][r] += weights * AT(inputs + n * width + at);
        }
    UNROLL for (int n = 0; n < count; n++)
        *(four *)(outputs + n * stride) = pairs(pairs(folded(sums[n][0]), folded(sums[n][1])),
                                                pairs(folded(sums[n][2]), folded(sums[n][3])));
}

INLINE void dots(const stored **rows, const stored **next, const float *inputs, int count,
                 int width, float *outputs, int64_t stride) {
    for (; count >= TILE; count -= TILE, inputs += TILE * width, outputs += TILE * stride)
        tile(rows, next, inputs, TILE, width, outputs, stride);
    UNROLL for (int left = 1; left < TILE; left++)
        if (count == left) tile(rows, next, inputs, left, width, outputs, stride);
}

/* Each row of `outputs` has room for `height` rounded up to four. */
static __attribute__((noinline)) void product(const Linear *linear, int64_t height, int width,
                                              const float *inputs, int tokens, float *outputs) {
    int64_t stride = (height + 3) / 4 * 4;
#pragma omp for schedule(static)
    for (int64_t first = 0; first < height; first += 4) {
        const stored *rows[4], *next[4];
        for (int r = 0; r < 4; r++) {
            rows[r] = linear->weight + MIN(first + r, height - 1) * width;
            next[r] = linear->weight + MIN(first + r + AHEAD, height - 1) * width;
        }
        dots(rows, next, inputs, tokens, width, outputs + first, stride);
        for (int token = 0; linear->bias && token < tokens; token++)
            for (int64_t row = first; row < MIN(first + 4, height); row++)
                outputs[token * stride + row] += linear->bias[row];
    }
}

static void normed(const float *states, const float *weight, int width, float epsilon, float *to) {
    floats squares = {0};
    for (int at = 0; at < width; at += V) squares += AT(states + at) * AT(states + at);
    four sum = folded(squares);
    float scale = 1 / sqrtf((sum[0] + sum[1] + sum[2] + sum[3]) / width + epsilon);
    for (int at = 0; at < width; at += V) AT(to + at) = AT(states + at) * scale * AT(weight + at);
}

/* Rotates a token's queries and keys, and puts its keys and values in the cache. */
static void remember(const Layer *layer, const Pass *pass, int token) {
    float *states = pass->outputs + token * STATES;
    const float *cos = pass->cos + token * HEAD, *sin = pass->sin + token * HEAD;
    for (int head = 0; head < HEADS + KEY_HEADS; head++) {
        float *own = states + head * HEAD;
        const float *norm = head < HEADS ? layer->query_norm : layer->key_norm;
        if (norm) normed(own, norm, HEAD, layer->epsilon, own);
        for (int at = 0; at < HEAD / 2; at++) {
            float first = own[at], second = own[at + HEAD / 2];
            own[at] = first * cos[at] - second * sin[at];
            own[at + HEAD / 2] = second * cos[at] + first * sin[at];
        }
    }
    int64_t slot = pass->slots[pass->starts[token] + pass->lengths[token] - 1];
    for (int head = 0; head < KEY_HEADS; head++)
        for (int at = 0; at < HEAD; at++) {
            int64_t place = (head * layer->room + slot) * HEAD + at;
            layer->keys[place] = rounded(states[(HEADS + head) * HEAD + at]);
            layer->values[place] = rounded(states[(HEADS + KEY_HEADS + head) * HEAD + at]);
        }
}

INLINE void gather(const stored *cache, const int64_t *path, int64_t first, int64_t length,
                   const stored **rows) {
    for (int r = 0; r < 4; r++) rows[r] = cache + path[MIN(first + r, length - 1)] * HEAD;
}

/* Turns scores into weights that do not yet sum to 1, and returns their sum. */
static float weighed(float *scores, int64_t length, float scale) {
    floats best = (floats){0} - INFINITY, total = {0};
    for (int64_t at = length; at % V; at++) scores[at] = -INFINITY;
    for (int64_t at = 0; at < length; at += V)
        best = choose(AT(scores + at) > best, AT(scores + at), best);
    float top = -INFINITY;
    for (int n = 0; n < V; n++) top = best[n] > top ? best[n] : top;
    for (int64_t at = 0; at < length; at += V) {
        floats below = (AT(scores + at) - top) * scale;
        /* Tiny weights become zero, as their products would be slow denormals. */
        total += AT(scores + at) = choose(below < -60.f, (floats){0}, exponential(below));
    }
    four sum = folded(total);
    return sum[0] + sum[1] + sum[2] + sum[3];
}

/* One token's attention, for the heads that share one head of keys. */
static void attend(const Layer *layer, const Pass *pass, int token, int head) {
    int64_t whole = pass->lengths[token], length = MIN(whole, layer->window);
    const int64_t *path = pass->slots + pass->starts[token] + whole - length;
    const stored *keys = layer->keys + head * layer->room * HEAD, *rows[4], *next[4];
    const stored *values = layer->values + head * layer->room * HEAD;
    const float *queries = pass->outputs + token * STATES + head * GROUP * HEAD;
    float *scores = pass->scores + omp_get_thread_num() * GROUP * pass->longest, totals[GROUP];
    for (int64_t at = 0; at < length; at += 4) {
        gather(keys, path, at, length, rows);
        gather(keys, path, at + 4 * AHEAD, length, next);
        dots(rows, next, queries, GROUP, HEAD, scores + at, pass->longest);
    }
    for (int n = 0; n < GROUP; n++)
        totals[n] = weighed(scores + n * pass->longest, length, layer->scale);
    floats sums[GROUP][HEAD / V] = {0};
    for (int64_t at = 0; at < length; at++) {
        const stored *row = values + path[at] * HEAD;
        const stored *later = values + path[MIN(at + 4 * AHEAD, length - 1)] * HEAD;
        UNROLL for (int part = 0; part < HEAD / V; part++) {
            floats value = load(row + part * V);
            if (part * V * sizeof(stored) % 64 == 0) __builtin_prefetch(later + part * V);
            UNROLL for (int n = 0; n < GROUP; n++) sums[n][part] += value * scores[n * pass->longest + at];
        }
    }
    float *mixed = pass->inputs + (token * HEADS + head * GROUP) * HEAD;
    for (int n = 0; n < GROUP; n++)
        for (int part = 0; part < HEAD / V; part++)
            AT(mixed + n * HEAD + part * V) = sums[n][part] / totals[n];
}

static void add_outputs(const Pass *pass, int token) {
    for (int at = token * WIDTH; at < (token + 1) * WIDTH; at += V)
        AT(pass->hidden + at) += AT(pass->outputs + at);
}

#define FOR_EACH_TOKEN _Pragma("omp for") for (int token = 0; token < tokens; token++)

void run_layer(const Layer *layer, const Pass *pass) {
    int tokens = pass->tokens;
    float *hidden = pass->hidden, *inputs = pass->inputs, *outputs = pass->outputs;
#pragma omp parallel num_threads(pass->threads)
    {
        FOR_EACH_TOKEN
            normed(hidden + token * WIDTH, layer->input_norm, WIDTH, layer->epsilon, inputs + token * WIDTH);
        product(&layer->project, STATES, WIDTH, inputs, tokens, outputs);
        FOR_EACH_TOKEN remember(layer, pass, token);
        /* Head by head, so that the keys of a shared prefix are still in the processor's cache. */
#pragma omp for schedule(dynamic)
        for (int job = 0; job < KEY_HEADS * tokens; job++)
            attend(layer, pass, job % tokens, job / tokens);
        product(&layer->mix, WIDTH, HEADS * HEAD, inputs, tokens, outputs);
        FOR_EACH_TOKEN {
            add_outputs(pass, token);
            normed(hidden + token * WIDTH, layer->middle_norm, WIDTH, layer->epsilon, inputs + token * WIDTH);
        }
        product(&layer->widen, 2 * INNER, WIDTH, inputs, tokens, outputs);
        FOR_EACH_TOKEN for (int at = 0; at < INNER; at += V) {
            floats gate = AT(outputs + 2 * token * INNER + at);
            floats up = AT(outputs + (2 * token + 1) * INNER + at);
            AT(inputs + token * INNER + at) = gate / (1 + exponential(-gate)) * up;
        }
        product(&layer->narrow, WIDTH, INNER, inputs, tokens, outputs);
        FOR_EACH_TOKEN add_outputs(pass, token);
    }
}

void run_head(const Linear *head, int64_t height, const float *inputs, int64_t tokens,
              int64_t threads, float *outputs) {
#pragma omp parallel num_threads(threads)
    product(head, height, WIDTH, inputs, tokens, outputs);
}
