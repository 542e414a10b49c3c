// As much of a Hopper GPU as kernels/nvidia/wgmma.cl uses. Every thread is a coroutine, and they take turns at random.
//
// A copy lands at once, and a wgmma reads its operands only when it is waited for. Those are the worst times for a slot
// that is handed on too early. Memory is always coherent, so a missing fence goes unseen.

#define _GNU_SOURCE
#include <immintrin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { THREADS = 512, STACK_BYTES = 64 << 10, MOST_PENDING = 64, IDLE_ROUNDS = 1000 };
enum { SHARED_BYTES = 227 << 10, WINDOW = 256 << 10 };  // a matrix descriptor holds an address within the window
enum { FINISHED, DEADLOCKED, TRAPPED };

typedef struct {
    uint16_t arrived;
    uint8_t phase;
} Barrier;

typedef struct {
    uint8_t pending, expected, phase;
    int32_t bytes;
} Mbarrier;

typedef struct {
    float *sums;
    int filters;
    uint64_t pixels, weights;
} Product;

typedef struct {
    char *shared;
    Barrier named[2], warps[THREADS / 32];
    uint32_t lanes[2][THREADS];
} Group;

typedef struct {
    ucontext_t context;
    Group *group;
    const uint8_t *awaited;  // a phase, which must differ from `stale` before the thread goes on
    uint32_t stale, id, finished, pending, committed, last_commit;
    Product products[MOST_PENDING];
} Thread;

extern void run_stages(void *, int, int, void *, int, void *, void *, void *, void *, void *);

static ucontext_t scheduler;
static Thread *self;
static uint32_t group_count;
static int outcome, progress;
static intptr_t *arguments;

void yield(void) { swapcontext(&self->context, &scheduler); }
uint32_t thread_id(void) { return self->id; }
uint32_t groups(void) { return group_count; }
char *shared_memory(void) { return self->group->shared; }
float from_half(uint16_t bits) { return _cvtsh_ss(bits); }
uint32_t to_half(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }

void fail(void) {
    outcome = TRAPPED;
    yield();
}

static void await_change(const uint8_t *phase, uint32_t stale) {
    self->awaited = phase;
    self->stale = stale;
    yield();
    self->awaited = 0;
}

static void meet(Barrier *barrier, uint32_t threads) {
    progress = 1;
    if (++barrier->arrived == threads) *barrier = (Barrier){0, barrier->phase + 1};
    else await_change(&barrier->phase, barrier->phase);
}

void bar_sync(uint32_t name, uint32_t threads) { meet(self->group->named + name, threads); }
void bar_warp(void) { meet(self->group->warps + self->id / 32, 32); }

static const uint32_t *share_with_warp(uint32_t value) {
    uint32_t *lanes = self->group->lanes[self->group->warps[self->id / 32].phase % 2];
    lanes[self->id] = value;
    bar_warp();
    return lanes + self->id / 32 * 32;
}

uint32_t shuffle(uint32_t value, uint32_t lane) { return share_with_warp(value)[lane % 32]; }

uint32_t ballot(uint32_t vote) {
    const uint32_t *votes = share_with_warp(vote);
    uint32_t bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}

static Mbarrier *mbarrier_at(uint32_t address) { return (Mbarrier *)(uintptr_t)address; }
void mbarrier_start(uint32_t address, uint32_t count) { *mbarrier_at(address) = (Mbarrier){count, count, 0, 0}; }

void mbarrier_count(uint32_t address, uint32_t arrivals, int32_t bytes) {
    Mbarrier *m = mbarrier_at(address);
    if (arrivals > m->pending) fail();
    m->pending -= arrivals;
    m->bytes += bytes;
    if (!m->pending && !m->bytes) *m = (Mbarrier){m->expected, m->expected, !m->phase, 0};
    progress = 1;
}

uint32_t mbarrier_is_past(uint32_t address, uint32_t parity) { return mbarrier_at(address)->phase != parity; }
void mbarrier_await(uint32_t address, uint32_t parity) { await_change(&mbarrier_at(address)->phase, parity); }

// Without a source, it writes zeros.
void copy_to_shared(uint32_t address, const void *from, uint32_t bytes) {
    char *to = (char *)(uintptr_t)address;
    if (to < shared_memory() || to + bytes > shared_memory() + SHARED_BYTES) fail();
    if ((address | (uintptr_t)from | bytes) % 16) fail();
    from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
}

// Sixteen values of a row, which has the 128-byte swizzle or none.
static void read_row(float *values, uint64_t descriptor, uint32_t row) {
    uint32_t start = 16 * ((descriptor & 0x3FFF) + row / 8 * (descriptor >> 32 & 0x3FFF));
    for (uint32_t chunk = 0; chunk < 2; chunk++) {
        uint32_t plain = start + 16 * (row % 8 + chunk * (descriptor >> 16 & 0x3FFF));
        uint32_t wide = start + row % 8 * 128 + chunk * 16;
        char *halves = shared_memory() + (descriptor >> 62 ? wide ^ (wide >> 3 & 0x70) : plain);
        _mm256_storeu_ps(values + 8 * chunk, _mm256_cvtph_ps(*(__m128i *)halves));
    }
}

static void multiply(Product p) {
    float pixels[2][16], weights[16];
    for (int h = 0; h < 2; h++) read_row(pixels[h], p.pixels, self->id % 128 / 32 * 16 + self->id % 32 / 4 + 8 * h);
    for (int n = 0; n < p.filters / 4; n++) {
        read_row(weights, p.weights, n / 2 * 8 + self->id % 4 * 2 + n % 2);
        for (int h = 0; h < 2; h++)
            for (int k = 0; k < 16; k++) p.sums[n / 2 * 4 + 2 * h + n % 2] += pixels[h][k] * weights[k];
    }
}

void wgmma_issue(float *sums, int filters, uint64_t pixels, uint64_t weights) {
    if (self->pending == MOST_PENDING) fail();
    self->products[self->pending++] = (Product){sums, filters, pixels, weights};
}

void wgmma_commit(void) {
    self->last_commit = self->pending - self->committed;
    self->committed = self->pending;
}

void wgmma_wait(int leave_last) {
    uint32_t due = self->committed - leave_last * self->last_commit;
    bar_warp();
    for (uint32_t i = 0; i < due; i++) multiply(self->products[i]);
    self->pending -= due;
    self->committed -= due;
    memmove(self->products, self->products + due, self->pending * sizeof(Product));
    bar_warp();
}

static void run_thread(void) {
    void **a = (void **)arguments;
    run_stages(a[0], arguments[1], arguments[2], a[3], arguments[4], a[5], a[6], a[7], a[8], a[9]);
    self->finished = progress = 1;
}

// In each round some warps are held back, so that the pipeline's parts overtake each other.
static void schedule(Thread *threads, uint32_t count) {
    for (uint32_t idle = 0, running = count; running && outcome == FINISHED; idle = progress ? 0 : idle + 1) {
        if (idle == IDLE_ROUNDS) outcome = DEADLOCKED;
        progress = 0;
        for (uint32_t warp = 0; warp < count; warp += 32)
            for (int turns = rand() % 8 - 3; turns > 0; turns--)
                for (self = threads + warp; self < threads + warp + 32 && outcome == FINISHED; self++)
                    if (!self->finished && !(self->awaited && *self->awaited == self->stale)) {
                        swapcontext(&scheduler, &self->context);
                        running -= self->finished;
                    }
    }
}

int launch(uint32_t work_groups, intptr_t *given) {
    uint32_t count = work_groups * THREADS;
    size_t shared_bytes = (work_groups + 1) * WINDOW;  // whose addresses have 32 bits, as they do on the GPU
    char *shared = mmap(0, shared_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    char *stacks = malloc((size_t)count * STACK_BYTES);
    Group *all_groups = calloc(work_groups, sizeof(Group));
    Thread *threads = calloc(count, sizeof(Thread));
    memset(shared, 0xFF, shared_bytes);
    for (uint32_t i = 0; i < count; i++) {
        Thread *t = threads + i;
        t->id = i % THREADS;
        t->group = all_groups + i / THREADS;
        t->group->shared = shared + -(uintptr_t)shared % WINDOW + i / THREADS * WINDOW;
        getcontext(&t->context);
        t->context.uc_stack = (stack_t){.ss_sp = stacks + (size_t)i * STACK_BYTES, .ss_size = STACK_BYTES};
        t->context.uc_link = &scheduler;
        makecontext(&t->context, run_thread, 0);
    }
    arguments = given;
    group_count = work_groups;
    outcome = FINISHED;
    schedule(threads, count);
    munmap(shared, shared_bytes);
    free(stacks);
    free(all_groups);
    free(threads);
    return outcome;
}
