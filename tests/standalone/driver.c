/* driver THREADS BATCH...: runs each batch, whose inputs come in turn on standard input.
 * SIZES lists the floats in a sample of each input and output, and INPUTS counts the inputs.
 * Every array ends at a page that may not be touched. With WRAPPED, so does the library's memory,
 * which starts as NaN, and the request for memory or a thread that $FAIL_AT counts to is refused. */
#define _GNU_SOURCE
#include <assert.h>
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "net.h"

enum { GUARD = 1 << 20 };
static const size_t sizes[] = {SIZES};
enum { ARRAYS = sizeof sizes / sizeof *sizes };

static void *guarded(size_t bytes) {
    size_t inside = (bytes + GUARD - 1) / GUARD * GUARD;
    char *start = mmap(NULL, inside + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(start != MAP_FAILED && !mprotect(start + GUARD, inside, PROT_READ | PROT_WRITE));
    return memset(start + GUARD + inside - bytes, 0xff, bytes);
}

static int held; /* blocks and threads */
#ifdef WRAPPED
static int refuses(void) {
    static int requests;
    int fails = getenv("FAIL_AT") && ++requests == atoi(getenv("FAIL_AT"));
    held += !fails;
    return fails;
}
int __wrap_posix_memalign(void **result, size_t alignment, size_t bytes) {
    return (void)alignment, refuses() ? 12 : (*result = guarded(bytes), 0);
}
void *__wrap_calloc(size_t count, size_t size) {
    return refuses() ? NULL : memset(guarded(count * size), 0, count * size);
}
void __wrap_free(void *block) { held -= block != NULL; }
int __real_pthread_create(pthread_t *, void *, void *, void *), __real_pthread_join(pthread_t, void **);
int __wrap_pthread_create(pthread_t *thread, void *options, void *code, void *argument) {
    return refuses() ? 11 : __real_pthread_create(thread, options, code, argument);
}
int __wrap_pthread_join(pthread_t thread, void **result) {
    return held--, __real_pthread_join(thread, result);
}
#endif

int main(int count, char **words) {
    net_model *model = net_create(atoi(words[1]));
    if (!model) return held ? 99 : net_supported() ? 10 : 11;
    float *arrays[ARRAYS] = {0};
    const float *const *inputs = (const float *const *)arrays;
    for (int word = 2; word < count; word++) {
        int batch = atoi(words[word]);
        for (int n = 0; n < ARRAYS; n++) {
            arrays[n] = guarded(4 * batch * sizes[n]);
            assert(n >= INPUTS || fread(arrays[n], 4 * sizes[n], batch, stdin) == (size_t)batch);
        }
        feenableexcept(FE_INVALID);
        int failed = net_run(model, batch, inputs, arrays + INPUTS);
        volatile float tiny = 1e-30f;
        assert(tiny * 1e-10f > 0); /* no longer flushed to zero */
        if (failed) return net_destroy(model), failed;
        for (int n = INPUTS; n < ARRAYS; n++) fwrite(arrays[n], 4 * sizes[n], batch, stdout);
    }
    assert(net_run(NULL, 1, inputs, arrays + INPUTS) == NET_BAD_ARGUMENT);
    assert(net_run(model, 0, inputs, arrays + INPUTS) == NET_BAD_ARGUMENT);
    assert(net_run(model, -1, inputs, arrays + INPUTS) == NET_BAD_ARGUMENT);
    assert(net_run(model, 1, NULL, arrays + INPUTS) == NET_BAD_ARGUMENT);
    assert(net_run(model, 1, inputs, NULL) == NET_BAD_ARGUMENT);
    arrays[ARRAYS - 1] = (float *)((char *)arrays[ARRAYS - 1] + 2);
    assert(net_run(model, 1, inputs, arrays + INPUTS) == NET_BAD_ARGUMENT);
    arrays[ARRAYS - 1] = NULL;
    assert(net_run(model, 1, inputs, arrays + INPUTS) == NET_BAD_ARGUMENT);
    assert(!net_create(-1) && !net_create(257));
    net_destroy(NULL);
    net_destroy(model);
    return held ? 99 : 0;
}
