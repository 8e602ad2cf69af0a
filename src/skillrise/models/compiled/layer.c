/* The layer of llama.py for a few tokens, which reads each weight and each cached key just once.
 *
 * WIDTH, INNER, HEAD, HEADS and KEY_HEADS give the model's shape, and MOST_LANES divides its widths.
 * A token's result depends neither on the other tokens in the pass nor on the number of threads.
 */
#include "vectors.h"

enum { GROUP = HEADS / KEY_HEADS, STATES = (HEADS + 2 * KEY_HEADS) * HEAD };
/* The sums of TILE inputs with four rows fill half the registers. Memory is read AHEAD rows early. */
enum { TILE = REGISTERS / 8, AHEAD = 8 };

typedef int32_t order __attribute__((vector_size(16)));

/* These three structures are repeated in layer.py. */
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
    float scale = 1 / sqrtf(total(squares) / width + epsilon);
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
        for (int at = 0; at < HEAD; at += V) {
            int64_t place = (head * layer->room + slot) * HEAD + at;
            store(layer->keys + place, AT(states + (HEADS + head) * HEAD + at));
            store(layer->values + place, AT(states + (HEADS + KEY_HEADS + head) * HEAD + at));
        }
}

INLINE void gather(const stored *cache, const int64_t *path, int64_t first, int64_t length,
                   const stored **rows) {
    for (int r = 0; r < 4; r++) rows[r] = cache + path[MIN(first + r, length - 1)] * HEAD;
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

static void gated(const float *wide, float *to) {
    const floats least = (floats){0} - 40;
    for (int at = 0; at < INNER; at += V) {
        floats gate = AT(wide + at), negated = larger(-larger(gate, least), least);
        AT(to + at) = gate / (1 + exponential(negated)) * AT(wide + INNER + at);
    }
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
        FOR_EACH_TOKEN gated(outputs + 2 * token * INNER, inputs + token * INNER);
        product(&layer->narrow, WIDTH, INNER, inputs, tokens, outputs);
        FOR_EACH_TOKEN add_outputs(pass, token);
    }
}

void run_head(const Linear *head, int64_t height, const float *inputs, int64_t tokens,
              int64_t threads, float *outputs) {
#pragma omp parallel num_threads(threads)
    product(head, height, WIDTH, inputs, tokens, outputs);
}
